#include "models/decoder_pass.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "accel/vector_math.h"

namespace quire::models {

DecoderPass::DecoderPass(accel::Allocator& allocator, const Decoder& decoder)
    : decoder_(decoder), max_tokens_(allocator.max_step_tokens()), rotations_(decoder.rope_frequencies.size()) {
  const TransformerShape& shape = decoder.shape;
  hidden_ = allocator.allocate(max_tokens_, shape.width);
  qkv_ = allocator.allocate(max_tokens_, (shape.query_heads + 2 * shape.kv_heads) * shape.head_size);
  attended_ = allocator.allocate(max_tokens_, shape.query_heads * shape.head_size);
  ffn_ = allocator.allocate(max_tokens_, shape.ffn_width);
}

std::span<const float> DecoderPass::run(accel::Backend& backend, const ApplyLinear& linear, const DecoderBatch& batch) {
  const Context context{.backend = backend, .linear = linear, .batch = batch};
  const auto forward_part = [&](const auto& part) { forward(context, part); };
  lay_out_rows(batch.inputs);
  embed(context);
  compute_rotations();
  for (const DecoderLayer& layer : decoder_.layers) {
    if (&layer == &decoder_.layers.back()) mark_output_rows(batch.inputs);
    std::visit(forward_part, layer.mixer);
    // The middle chunks of a long prompt want no output at all.
    if (rows_ == 0) return {};
    if (layer.cross_attention) forward_part(*layer.cross_attention);
    std::visit(forward_part, layer.feed_forward);
  }
  return final_states(context);
}

void DecoderPass::forward(const Context& context, const SelfAttention& attention) {
  const accel::AttentionSpec spec{.cache = {.store = context.batch.kv_store, .layer = attention.cache_layer},
                                  .query_heads = decoder_.shape.query_heads,
                                  .scale = attention.scale,
                                  .query_norm = attention.q_norm ? &*attention.q_norm : nullptr,
                                  .key_norm = attention.k_norm ? &*attention.k_norm : nullptr,
                                  .rotations = attention.rope ? rotations_[*attention.rope].data() : nullptr};
  context.linear(attention.qkv_proj, rows_of(hidden_), rows_of(qkv_));  // with the input's norm
  context.backend.self_attention(spec, runs_, rows_of(qkv_), rows_of(attended_));
  drop_unattended_rows(context.backend);                                                  // only the last layer has any
  if (rows_ > 0) context.linear(attention.o_proj, rows_of(attended_), rows_of(hidden_));  // adds to the residual
}

void DecoderPass::forward(const Context& context, const CrossAttention& attention) {
  // The beams of one group have the same cross blocks. They become one run, which reads those keys and values once.
  cross_runs_.clear();
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    const SequenceInput& input = context.batch.inputs[index];
    if (cross_runs_.empty() || cross_runs_.back().block_table.front() != input.cross_block_table.front()) {
      cross_runs_.push_back({.row = runs_[index].row,
                             .block_table = input.cross_block_table,
                             .watched = input.watched,
                             .rearranged = input.rearranged});
    }
    cross_runs_.back().count += runs_[index].count;
    cross_runs_.back().num_outputs += runs_[index].count;
  }
  const auto watch = [&](int row, int head, std::span<const float> weights) {
    const auto run =
        std::ranges::find_if(runs_, [&](const accel::SequenceRows& each) { return row < each.row + each.count; });
    const int position = run->position + row - run->row;
    context.batch.watcher(static_cast<int>(run - runs_.begin()), position, attention.cache_layer, head, weights);
  };
  const accel::AttentionSpec spec{.cache = {.store = context.batch.kv_store, .layer = attention.cache_layer},
                                  .query_heads = decoder_.shape.query_heads,
                                  .scale = attention.scale,
                                  .watcher = std::cref(watch)};
  context.linear(attention.q_proj, rows_of(hidden_), rows_of(qkv_));
  context.backend.cross_attention(spec, cross_runs_, attention.keys, rows_of(qkv_), rows_of(attended_));
  context.linear(attention.o_proj, rows_of(attended_), rows_of(hidden_));
}

void DecoderPass::forward(const Context& context, const Mlp& mlp) {
  context.linear(mlp.ffn_up, rows_of(hidden_), rows_of(ffn_));    // with the norm, the activation and any gate
  context.linear(mlp.ffn_down, rows_of(ffn_), rows_of(hidden_));  // adds to the residual
}

void DecoderPass::lay_out_rows(std::span<const SequenceInput> inputs) {
  rows_ = 0;
  runs_.clear();
  for (const SequenceInput& input : inputs) {
    const int count = static_cast<int>(input.tokens.size());
    runs_.push_back({.row = rows_,
                     .count = count,
                     .position = input.position,
                     .num_outputs = count,
                     .block_table = input.block_table});
    rows_ += count;
  }
}

void DecoderPass::embed(const Context& context) {
  const accel::HostRows hidden = context.backend.overwrite(rows_of(hidden_));
  const std::size_t width = decoder_.shape.width;
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    const accel::SequenceRows& run = runs_[index];
    const std::span<const Token> tokens = context.batch.inputs[index].tokens;
    for (int token = 0; token < run.count; ++token)
      decoder_.embed_tokens.read(tokens[token], 1, hidden[run.row + token]);
    if (!decoder_.embed_positions) continue;
    host_rows_.resize(run.count * width);
    decoder_.embed_positions->read(run.position, run.count, host_rows_.data());
    for (int token = 0; token < run.count; ++token) {
      context.backend.math().add({hidden[run.row + token], width}, &host_rows_[token * width], 0);
    }
  }
}

// The angles of the rotary embeddings depend only on a row's position, so all layers share them.
void DecoderPass::compute_rotations() {
  for (std::size_t rope = 0; rope < rotations_.size(); ++rope) {
    const std::vector<float>& frequencies = decoder_.rope_frequencies[rope];
    std::vector<float>& rotations = rotations_[rope];
    rotations.clear();
    for (const accel::SequenceRows& run : runs_) {
      for (int token = 0; token < run.count; ++token) {
        const auto position = static_cast<float>(run.position + token);
        for (const float frequency : frequencies) rotations.push_back(std::cos(position * frequency));
        for (const float frequency : frequencies) rotations.push_back(std::sin(position * frequency));
      }
    }
  }
}

// The last layer must store every row's key and value, but after that nothing reads a row whose output is not wanted.
void DecoderPass::mark_output_rows(std::span<const SequenceInput> inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].watched) runs_[index].num_outputs = inputs[index].outputs;
  }
}

// Moves each run's attended rows to the front of the two buffers that are still needed, and forgets the others.
void DecoderPass::drop_unattended_rows(accel::Backend& backend) {
  int kept = 0;
  for (const accel::SequenceRows& run : runs_) kept += run.num_outputs;
  const int all_rows = std::exchange(rows_, kept);
  if (kept == all_rows || kept == 0) return;

  for (accel::Buffer* buffer : {hidden_.get(), attended_.get()}) {
    const std::ptrdiff_t columns = buffer->columns();
    const accel::HostRows all = backend.read({.buffer = buffer, .first = 0, .count = all_rows});
    host_rows_.clear();
    for (const accel::SequenceRows& run : runs_) {
      const int end = run.row + run.count;
      for (int row = end - run.num_outputs; row < end; ++row)
        host_rows_.insert(host_rows_.end(), all[row], all[row] + columns);
    }
    const accel::HostRows front = backend.write({.buffer = buffer, .first = 0, .count = kept});
    for (int row = 0; row < kept; ++row) std::copy_n(&host_rows_[row * columns], columns, front[row]);
  }

  int row = 0;
  for (accel::SequenceRows& run : runs_) {
    run.row = row;
    run.position += run.count - run.num_outputs;
    run.count = run.num_outputs;
    row += run.count;
  }
}

std::span<const float> DecoderPass::final_states(const Context& context) {
  const accel::HostRows hidden = context.backend.read(rows_of(hidden_));
  const std::size_t width = decoder_.shape.width;
  host_rows_.resize(rows_ * width);
  float* state = host_rows_.data();
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    const int end = runs_[index].row + runs_[index].count;
    for (int row = end - context.batch.inputs[index].outputs; row < end; ++row) {
      context.backend.math().normalize(decoder_.final_norm, hidden[row], state);
      state += width;
    }
  }
  return {host_rows_.data(), state};
}

}  // namespace quire::models
