#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/blueprint.h"

namespace quire::models {

// Whisper's encoder, for one window at a time. It runs in stages of similar cost, and may pause between them.
class WhisperEncoder {
 public:
  static constexpr int kFrames = 2 * kEncoderPositions;

  WhisperEncoder(accel::Allocator& allocator, WhisperEncoderSpec spec, const execution::KvLayout& decoder_layout);

  int mel_bins() const { return mel_bins_; }
  int stages() const;
  static int cross_blocks() { return divide_up(kEncoderPositions, execution::kBlockTokens); }

  // `features` is [kFrames][mel_bins].
  void start(accel::Backend& backend, std::span<const float> features);
  // The last stages store each decoder layer's K and V in `cross_blocks`.
  void run_stage(accel::Backend& backend, int stage, std::span<std::byte* const> cross_blocks);
  // After the last stage: [kEncoderPositions][width].
  std::vector<float> output(accel::Backend& backend) const;

 private:
  void convolve(accel::Backend& backend);
  void project_qkv(accel::Backend& backend, Layer& layer);
  void finish_layer(accel::Backend& backend, Layer& layer, int tile);
  void store_cross(accel::Backend& backend, int decoder_layer, std::span<std::byte* const> cross_blocks);

  int mel_bins_;
  execution::KvLayout decoder_layout_;
  accel::Matrix positions_;
  accel::Norm final_norm_;
  std::unique_ptr<accel::Linear> first_convolution_;
  std::unique_ptr<accel::Linear> second_convolution_;
  std::vector<Layer> layers_;
  std::vector<std::unique_ptr<accel::Linear>> cross_kv_;

  std::unique_ptr<accel::Buffer> frames_;     // with a row of zeros at each end
  std::unique_ptr<accel::Buffer> convolved_;  // one tile's, after a row of zeros
  std::unique_ptr<accel::Buffer> hidden_;
  std::unique_ptr<accel::Buffer> qkv_;
  std::unique_ptr<accel::Buffer> attended_;  // one tile's
  std::unique_ptr<accel::Buffer> expanded_;  // one tile's
  std::unique_ptr<accel::EncoderAttention> attention_;
};

}  // namespace quire::models
