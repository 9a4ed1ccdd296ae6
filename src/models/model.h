#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "models/decoder.h"
#include "models/layers/lm_head.h"
#include "models/whisper_encoder.h"

namespace quire::models {

// One checkpoint, loaded on a backend that outlives it.
struct Model {
  // `passage` is some ordinary text, from whose hidden states the int8 vocabulary takes its centre.
  Model(accel::Backend& backend, const std::filesystem::path& folder, execution::KvMode mode,
        std::span<const Token> passage);

  // Throws an `unavailable` Error once any read has found a weight file changed.
  void require_intact_weights() const;

  accel::Backend& backend;
  Decoder decoder;
  std::optional<WhisperEncoder> encoder;
  LmHead vocabulary;

 private:
  struct Source;
  Model(accel::Backend& backend, Source&& source, execution::KvMode mode, std::span<const Token> passage);

  std::vector<float> usual_state(std::span<const Token> passage, int vocabulary_size);

  std::vector<std::shared_ptr<const WeightFile>> files_;
};

}  // namespace quire::models
