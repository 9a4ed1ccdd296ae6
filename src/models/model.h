#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "models/decoder.h"
#include "models/encoder.h"
#include "models/vocabulary.h"

namespace quire::models {

// One checkpoint, loaded on a backend that outlives it.
struct Model {
  // `passage` is some ordinary text, from whose hidden states the int8 vocabulary takes its centre.
  Model(accel::Backend& backend, const std::filesystem::path& folder, execution::KvMode mode,
        std::span<const Token> passage);

  accel::Backend& backend;
  Decoder decoder;
  std::optional<Encoder> encoder;
  Vocabulary vocabulary;

 private:
  Model(accel::Backend& backend, Blueprint blueprint, execution::KvMode mode, std::span<const Token> passage);

  std::vector<float> usual_state(std::span<const Token> passage, int vocabulary_size);
};

}  // namespace quire::models
