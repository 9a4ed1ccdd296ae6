#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/language_model.h"

namespace quire::models {

struct WhisperEncoder {
  // Of one window of 30 s. The second convolution has a stride of two frames.
  static constexpr int kPositions = 1500;
  static constexpr int kFrames = 2 * kPositions;

  // Its attention is not causal and keeps no cache.
  struct Layer {
    SelfAttention attention;
    Mlp mlp;
  };

  TransformerShape shape;
  int mel_bins;
  LinearId conv1;
  LinearId conv2;                 // adds to the positions' embeddings
  accel::Matrix embed_positions;  // [kPositions][width]
  std::vector<Layer> layers;
  accel::Norm final_norm;
  std::vector<LinearId> cross_kv_proj;  // [decoder layer]: the final norm, then that layer's K and V
};

// Before loading.
struct WhisperSpec {
  WhisperEncoder encoder;
  LinearSpecs encoder_linears;
  LanguageModelSpec language_model;
};

// The encoder's forward pass, for one window at a time, and its scratch. It runs in stages of similar cost, and may
// pause between them. The encoder and its linears must outlive it.
class WhisperEncoderPass {
 public:
  WhisperEncoderPass(accel::Allocator& allocator, const WhisperEncoder& encoder, const PackedLinears& linears,
                     const execution::KvLayout& decoder_layout);

  int stages() const;

  // `features` is [kFrames][mel_bins].
  void start(accel::Backend& backend, std::span<const float> features);
  // The last stages store each decoder layer's K and V in the cross blocks.
  void run_stage(accel::Backend& backend, int stage, const accel::KvStore& store, accel::BlockTable cross_block_table);
  // After the last stage: [kPositions][width].
  std::vector<float> output(accel::Backend& backend) const;

 private:
  void convolve(accel::Backend& backend);
  void project_qkv(accel::Backend& backend, const WhisperEncoder::Layer& layer);
  void finish_tile(accel::Backend& backend, const WhisperEncoder::Layer& layer, int tile);
  void store_cross(accel::Backend& backend, const accel::CacheLayer& cache, accel::BlockTable cross_block_table);

  const WhisperEncoder& encoder_;
  const PackedLinears& linears_;
  std::unique_ptr<accel::Buffer> frames_;     // [kFrames + 2][mel_bins], with a row of zeros at each end
  std::unique_ptr<accel::Buffer> convolved_;  // [one tile's frames][width], after a row of zeros
  std::unique_ptr<accel::Buffer> hidden_;     // [kPositions][width]: the residual stream
  std::unique_ptr<accel::Buffer> qkv_;        // [kPositions][3 x width]
  std::unique_ptr<accel::Buffer> attended_;   // [one tile's rows][width]
  std::unique_ptr<accel::Buffer> ffn_;        // [one tile's rows][ffn_width]
  std::unique_ptr<accel::EncoderAttention> attention_;
};

}  // namespace quire::models
