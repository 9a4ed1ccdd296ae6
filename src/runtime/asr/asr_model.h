#pragma once

#include "runtime/asr/known_languages.h"
#include "runtime/served_model.h"

namespace quire::runtime {

// A speech recognition model of any family.
struct AsrModel : ServedModel {
  static constexpr ModelKind kKind = ModelKind::asr;

  explicit AsrModel(ServedModel model) : ServedModel(std::move(model)) {}
  virtual ~AsrModel() = default;

  virtual const KnownLanguages& languages() const = 0;
  virtual bool times_words() const = 0;
  virtual bool takes_prompt() const = 0;
};

}  // namespace quire::runtime
