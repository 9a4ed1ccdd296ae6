#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/token.h"
#include "models/decoder.h"

namespace quire::models {

// Consecutive tokens of one sequence.
struct SequenceInput {
  std::span<const Token> tokens;
  int position;  // of the first
  int outputs;   // how many of the last are wanted
  accel::BlockTable block_table;
  accel::BlockTable cross_block_table;
  bool watched = false;     // its cross-attention goes to the batch's watcher
  bool rearranged = false;  // as in accel::SequenceRows
};

// Gets the cross-attention of every layer, head and token of the watched inputs, on any compute thread.
using AttentionWatcher =
    std::function<void(int input, int position, int layer, int head, std::span<const float> weights)>;

// The inputs of one forward pass. Their tokens become consecutive rows, with no padding.
struct DecoderBatch {
  std::span<const SequenceInput> inputs;
  const accel::KvStore* kv_store;
  AttentionWatcher watcher;
};

// A decoder's forward pass, and the scratch that it needs. The decoder must outlive it.
class DecoderPass {
 public:
  DecoderPass(accel::Allocator& allocator, const Decoder& decoder);

  int max_tokens() const { return max_tokens_; }
  // Beside what it allocates on the backend.
  Bytes host_bytes() const { return sizeof(float) * max_tokens_ * (decoder_.shape.width + decoder_.shape.head_size); }

  // Returns the wanted states in order, [outputs][width], after the final norm. They last until the next pass.
  std::span<const float> run(accel::Backend& backend, const ApplyLinear& linear, const DecoderBatch& batch);

 private:
  // The arguments of run(), for each layer.
  struct Context {
    accel::Backend& backend;
    const ApplyLinear& linear;
    const DecoderBatch& batch;
  };

  void lay_out_rows(std::span<const SequenceInput> inputs);
  void embed(const Context& context);
  void compute_rotations();
  void forward(const Context& context, const SelfAttention& attention);
  void forward(const Context& context, const CrossAttention& attention);
  void forward(const Context& context, const Mlp& mlp);
  void mark_output_rows(std::span<const SequenceInput> inputs);
  void drop_unattended_rows(accel::Backend& backend);
  std::span<const float> final_states(const Context& context);

  accel::Rows rows_of(const std::unique_ptr<accel::Buffer>& buffer) const {
    return {.buffer = buffer.get(), .first = 0, .count = rows_};
  }

  const Decoder& decoder_;
  int max_tokens_;
  std::unique_ptr<accel::Buffer> hidden_;    // [rows][width]: the residual stream
  std::unique_ptr<accel::Buffer> qkv_;       // [rows][(query heads + 2 KV heads) x head_size]
  std::unique_ptr<accel::Buffer> attended_;  // [rows][query heads x head_size]
  std::unique_ptr<accel::Buffer> ffn_;       // [rows][ffn_width]
  int rows_ = 0;
  std::vector<accel::SequenceRows> runs_;  // [input]: its rows and its block table
  std::vector<accel::SequenceRows> cross_runs_;
  std::vector<std::vector<float>> rotations_;  // [rotary embedding][rows][cosines, sines]
  std::vector<float> host_rows_;               // scratch, and at the end the result
};

}  // namespace quire::models
