#pragma once

#include "runtime/asr/known_languages.h"
#include "runtime/service.h"

namespace quire::runtime {

// The languages of a speech model, whether or not it is loaded. It may read the model's settings, so it is for worker
// threads.
KnownLanguages languages_of(const Service& service, const ListedModel& model);

}  // namespace quire::runtime
