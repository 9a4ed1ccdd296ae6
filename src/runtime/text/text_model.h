#pragma once

#include "runtime/served_model.h"
#include "runtime/text/text_format.h"

namespace quire::runtime {

struct TextModel : ServedModel {
  static constexpr ModelKind kKind = ModelKind::text;

  TextModel(ServedModel model, const ModelSource& source)
      : ServedModel(std::move(model)), format(source, tokenizer, vocabulary) {}

  TextFormat format;
};

}  // namespace quire::runtime
