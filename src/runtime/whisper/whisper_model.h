#pragma once

#include "runtime/served_model.h"
#include "runtime/whisper/whisper_format.h"

namespace quire::runtime {

struct WhisperModel : ServedModel {
  static constexpr ModelKind kKind = ModelKind::asr;

  WhisperModel(ServedModel model, WhisperFormat whisper_format)
      : ServedModel(std::move(model)), format(std::move(whisper_format)) {}

  WhisperFormat format;
};

}  // namespace quire::runtime
