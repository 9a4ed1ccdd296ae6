#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/token.h"
#include "models/blueprint.h"

namespace quire::models {

// Consecutive tokens of one sequence.
struct SequenceInput {
  std::span<const Token> tokens;
  int position;  // of the first
  int outputs;   // how many of the last are wanted
  std::span<std::byte* const> blocks;
  std::span<std::byte* const> cross_blocks;
  bool watched = false;
  bool rearranged = false;  // as in accel::CacheRun
};

// Gets the cross-attention of every layer, head and token of the watched pieces, on any compute thread.
using Watcher = std::function<void(int piece, int position, int layer, int head, std::span<const float> weights)>;

// The causal transformer of every family.
class Decoder {
 public:
  static constexpr int kMaxTokens = 256;  // in one pass

  Decoder(accel::Allocator& allocator, DecoderSpec spec, execution::KvMode mode);

  // Without this, the first pass packs the layers, fitted to its tokens.
  void pack(accel::Allocator& allocator);

  const execution::KvLayout& kv_layout() const { return kv_layout_; }
  bool has_encoder() const { return static_cast<bool>(layers_.front().cross_query); }
  int context() const { return context_; }
  int width() const { return shape_.width; }
  Bytes host_bytes() const { return sizeof(float) * kMaxTokens * (shape_.width + shape_.head_size); }

  // Returns the wanted states in order, [outputs][width], after the final norm. They last until the next pass.
  std::span<const float> forward(accel::Backend& backend, std::span<const SequenceInput> pieces,
                                 const Watcher& watcher = {});

 private:
  void embed(accel::Backend& backend, std::span<const SequenceInput> pieces, int rows);
  int keep_wanted_rows(accel::Backend& backend, int rows);
  void attend_to_encoder(accel::Backend& backend, std::span<const SequenceInput> pieces, int layer, int rows,
                         const Watcher& watcher);
  std::span<const float> final_states(accel::Backend& backend, std::span<const SequenceInput> pieces, int rows);

  Shape shape_;
  int context_;
  execution::KvLayout kv_layout_;
  accel::Matrix tokens_;
  std::optional<accel::Matrix> positions_;
  std::vector<float> frequencies_;
  std::vector<Layer> layers_;
  accel::Norm final_norm_;

  std::unique_ptr<accel::Buffer> hidden_;
  std::unique_ptr<accel::Buffer> qkv_;
  std::unique_ptr<accel::Buffer> attended_;
  std::unique_ptr<accel::Buffer> expanded_;
  std::vector<accel::CacheRun> runs_;  // one for each piece
  std::vector<accel::CacheRun> cross_runs_;
  std::vector<float> rotations_;  // [rows][head_size]
  std::vector<float> host_rows_;
};

}  // namespace quire::models
