#pragma once

#include <optional>
#include <vector>

#include "accel/backend.h"
#include "execution/config.h"
#include "models/layers/layer.h"
#include "models/weights/checkpoint.h"

// What a family makes of a config and a checkpoint: every layer described, and no matrix read yet.
namespace quire::models {

struct Shape {
  int layers;
  int width;
  int query_heads;
  int kv_heads;
  int head_size;
  int ffn_width;
};

struct DecoderSpec {
  Shape shape;
  int context;
  accel::Matrix tokens;                    // [vocabulary][width]
  std::optional<accel::Matrix> positions;  // [context][width], unless the embedding is rotary
  std::vector<float> frequencies;          // [head_size / 2] radians per position, if it is
  std::vector<LayerSpec> layers;
  accel::Norm final_norm;
};

struct WhisperEncoderSpec {
  Shape shape;
  int mel_bins;
  accel::LinearSpec first_convolution;
  accel::LinearSpec second_convolution;
  accel::Matrix positions;
  std::vector<LayerSpec> layers;
  accel::Norm final_norm;
  std::vector<accel::LinearSpec> cross_kv;  // for each decoder layer
};

inline constexpr int kEncoderPositions = 1500;

struct Blueprint {
  DecoderSpec decoder;
  accel::Matrix head;  // [vocabulary][width]
  std::optional<WhisperEncoderSpec> encoder;
};

// Refuses, by name, a family, an option or a tensor that does not fit.
Blueprint read_blueprint(const execution::Config& config, Checkpoint& checkpoint);

}  // namespace quire::models
