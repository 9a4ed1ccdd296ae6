#pragma once

#include "runtime/asr/asr_model.h"
#include "runtime/whisper/whisper_format.h"

namespace quire::runtime {

struct WhisperModel final : AsrModel {
  WhisperModel(ServedModel model, WhisperFormat whisper_format)
      : AsrModel(std::move(model)), format(std::move(whisper_format)) {}

  const KnownLanguages& languages() const override { return format.known_languages; }
  bool times_words() const override { return !format.alignment_heads.empty(); }
  bool takes_prompt() const override { return true; }

  WhisperFormat format;
};

}  // namespace quire::runtime
