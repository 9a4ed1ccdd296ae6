#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "accel/device_head.h"
#include "base/token.h"
#include "models/decoder_cache.h"
#include "models/position_terms.h"

namespace quire::models {

// Consecutive tokens of one sequence.
struct SequenceInput {
  std::span<const Token> tokens;
  int position;  // of the first
  int outputs;   // how many of the last are wanted
  execution::SequenceBlocks blocks;
  bool watched = false;     // its cross-attention goes to the batch's watcher
  bool rearranged = false;  // as in accel::SequenceRows
};

// Gets the cross-attention of the watched inputs, for each token, on any compute thread.
struct AttentionWatcher {
  std::function<bool(int layer, int head)> watches;  // it may be shown other heads too
  std::function<void(int input, int position, int layer, int head, std::span<const float> weights)> show;
};

// The inputs of one forward pass. Their tokens become consecutive rows, with no padding.
struct DecoderBatch {
  std::span<const SequenceInput> inputs;
  const DecoderCache* cache;
  AttentionWatcher watcher;
  accel::DeviceHead* tied_head = nullptr;  // if set, it embeds the tokens, in place of the table in the file
};

// A decoder's forward pass, and the scratch that it needs. The decoder must outlive it.
class DecoderPass {
 public:
  DecoderPass(accel::Allocator& allocator, const Decoder& decoder);

  int max_tokens() const { return max_tokens_; }
  // Beside what it allocates on the backend.
  Bytes host_bytes() const {
    return sizeof(float) * max_tokens_ *
           ((decoder_.embed_positions ? decoder_.shape.width : 0) + positions_.floats_per_row());
  }

  // Returns the wanted states in order, after the final norm. They last until the next pass, and may not have been
  // computed yet. If none is wanted, all is finished.
  accel::Rows run(accel::Backend& backend, const LinearCalls& linears, const DecoderBatch& batch);

 private:
  // The arguments of run(), for each layer.
  struct Context {
    accel::Backend& backend;
    const LinearCalls& linears;
    const DecoderBatch& batch;
  };

  void lay_out_rows(const DecoderBatch& batch);
  void embed(const Context& context);
  void add_positions(accel::Backend& backend);
  void embed_per_layer(const Context& context, const PerLayerEmbedding& embedding, std::span<const Token> tokens);
  void compute_positions(std::span<const SequenceInput> inputs);

  // Each fills mixed_, and returns the linear layer that finishes the mixer.
  LinearId forward(const Context& context, const SelfAttention& attention);
  LinearId forward(const Context& context, const DeltaNet& net);
  LinearId forward(const Context& context, const ShortConv& conv);
  void forward(const Context& context, const CrossAttention& attention);
  void forward(const Context& context, const Mlp& mlp, const std::optional<accel::Norm>& post_norm);
  void forward(const Context& context, const MixtureOfExperts& mixture, const std::optional<accel::Norm>& post_norm);
  void forward(const Context& context, const PerLayerInput& input, std::size_t layer);
  void finish_part(const Context& context, LinearId last, accel::Rows input,
                   const std::optional<accel::Norm>& post_norm);
  void add_branch(accel::Backend& backend, const accel::Norm* post_norm);
  void scale_stream(accel::Backend& backend, float factor);

  void mark_output_rows(std::span<const SequenceInput> inputs);
  void drop_unwanted_rows(accel::Backend& backend, std::initializer_list<accel::Buffer*> buffers);
  accel::Rows final_states(const Context& context);

  accel::Rows rows_of(const std::unique_ptr<accel::Buffer>& buffer) const {
    return {.buffer = buffer.get(), .first = 0, .count = rows_};
  }

  const Decoder& decoder_;
  int max_tokens_;
  std::size_t last_caching_layer_;
  // Each is [rows][as many columns as any layer needs]. The last three are null where no layer needs them.
  std::unique_ptr<accel::Buffer> hidden_;     // the residual stream
  std::unique_ptr<accel::Buffer> projected_;  // a mixer's input: Q, K and V
  std::unique_ptr<accel::Buffer> mixed_;      // a mixer's output, before its last linear layer
  std::unique_ptr<accel::Buffer> ffn_;
  std::unique_ptr<accel::Buffer> rates_;      // a DeltaNet's
  std::unique_ptr<accel::Buffer> branch_;     // a part's result, on its way into the residual stream
  std::unique_ptr<accel::Buffer> per_layer_;  // every layer's own input
  std::unique_ptr<ExpertsPass> experts_;      // or null
  // Both are null unless the backend keeps whole steps.
  std::unique_ptr<accel::Constants> constants_;
  std::unique_ptr<accel::Linear> position_table_;
  int rows_ = 0;
  std::vector<accel::SequenceRows> runs_;  // [input]: its rows
  std::vector<accel::SequenceRows> cross_runs_;
  std::vector<RecurrentRun> recurrent_runs_;  // [input]
  PositionTerms positions_;
  std::vector<float> read_positions_;  // of one run, without position_table_
};

}  // namespace quire::models
