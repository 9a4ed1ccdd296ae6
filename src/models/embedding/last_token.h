#pragma once

#include "models/embedding/sentence_modules.h"
#include "models/language_model.h"

namespace quire::models {

// A decoder whose last token's final state is the text's vector, before loading. Its head is never packed.
struct LastTokenSpec {
  LanguageModelSpec model;
  SentenceModules modules;
};

}  // namespace quire::models
