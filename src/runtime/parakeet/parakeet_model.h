#pragma once

#include "audio/dsp/standardised_mel.h"
#include "runtime/asr/asr_model.h"

namespace quire::runtime {

struct ParakeetModel final : AsrModel {
  ParakeetModel(ServedModel model, KnownLanguages known, int mel_bins, int encoder_layers)
      : AsrModel(std::move(model)), known_languages(std::move(known)), mel(mel_bins), layers(encoder_layers) {}

  const KnownLanguages& languages() const override { return known_languages; }
  bool times_words() const override { return true; }
  bool takes_prompt() const override { return false; }
  // Of the work for a window of that many frames of features.
  int stages_for(int frames) const;

  KnownLanguages known_languages;
  audio::StandardisedMel mel;
  int layers;
};

std::set<std::string> parakeet_languages(const text::Tokenizer& tokenizer);

}  // namespace quire::runtime
