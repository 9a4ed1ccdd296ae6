#include "runtime/model_runner.h"

#include <algorithm>

#include "accel/thread_pool.h"

namespace quire::runtime {
namespace {

sampling::WindowPolicy& window_policy(batch::Policy* policy) { return *static_cast<sampling::WindowPolicy*>(policy); }

// Attention has no order, so a table that repeats some blocks hears those alone, and no kernel needs a mask.
std::vector<batch::Block> focused_blocks(std::span<const batch::Block> blocks, std::span<const int> focus) {
  std::vector<batch::Block> table(blocks.size());
  for (std::size_t at = 0; at < table.size(); ++at) table[at] = blocks[focus[at % focus.size()]];
  return table;
}

}  // namespace

ModelRunner::ModelRunner(accel::Backend& backend, const std::filesystem::path& folder, execution::KvMode mode,
                         const text::Tokenizer& tokenizer)
    : model_(backend, folder, mode, tokenizer.encode(kOrdinaryPassage)) {}

batch::ModelShape ModelRunner::shape() const {
  return {.block_bytes = model_.decoder.kv_layout().block_bytes(),
          .cross_blocks = model_.encoder ? models::WhisperEncoder::cross_blocks() : 0,
          .encoder_stages = model_.encoder ? model_.encoder->stages() : 0,
          .max_step_tokens = models::Decoder::kMaxTokens};
}

void ModelRunner::encode(const batch::EncoderSlice& slice) {
  if (slice.first == 0) model_.encoder->start(model_.backend, window_policy(slice.policy).take_features());
  for (int stage = slice.first; stage < slice.first + slice.count; ++stage) {
    model_.encoder->run_stage(model_.backend, stage, slice.cross_blocks);
  }
  model_.backend.finish();
}

void ModelRunner::run(std::span<const batch::Chunk> chunks) {
  pieces_.clear();
  outputs_.clear();
  std::vector<std::vector<batch::Block>> focused_tables;
  for (const batch::Chunk& chunk : chunks) {
    const bool watched = model_.encoder && !window_policy(chunk.policy).watched_heads().empty();
    pieces_.push_back({chunk.tokens, chunk.position, chunk.outputs, chunk.block_table, chunk.cross_blocks, watched});
    const std::vector<int> focus = model_.encoder ? window_policy(chunk.policy).focus() : std::vector<int>();
    if (!focus.empty()) {
      pieces_.back().cross_blocks = focused_tables.emplace_back(focused_blocks(chunk.cross_blocks, focus));
      pieces_.back().rearranged = true;
    }
    const int end = chunk.position + static_cast<int>(chunk.tokens.size());
    for (int position = end - chunk.outputs; position < end; ++position) {
      outputs_.push_back({static_cast<sampling::ScoringPolicy*>(chunk.policy), chunk.sequence, position});
    }
  }
  const auto watch = [&](int piece, int position, int layer, int head, std::span<const float> weights) {
    sampling::WindowPolicy& policy = window_policy(chunks[piece].policy);
    const std::span<const sampling::AttentionHead> heads = policy.watched_heads();
    for (int index = 0; index < std::ssize(heads); ++index) {
      if (heads[index].layer == layer && heads[index].head == head) policy.observe_attention(index, position, weights);
    }
  };
  const std::span<const float> states = model_.decoder.forward(model_.backend, pieces_, watch);

  const std::size_t width = model_.decoder.width();
  const std::size_t scans = divide_up(outputs_.size(), models::LmHead::kMaxRows);
  for (std::size_t scan = 0; scan < scans; ++scan) {
    const std::size_t first = scan * outputs_.size() / scans;
    const std::size_t count = (scan + 1) * outputs_.size() / scans - first;
    show_scores(std::span(outputs_).subspan(first, count), states.subspan(first * width, count * width));
  }
  // A policy may have caught the error of its own read, and the engine must hear of it too.
  model_.require_intact_weights();
}

// Policies observe side by side, each its own rows in order.
void ModelRunner::show_scores(std::span<const Output> outputs, std::span<const float> states) {
  const accel::HostRows scanned = model_.vocabulary.scan(states);
  const std::size_t width = model_.decoder.width();
  const int rows = static_cast<int>(outputs.size());
  model_.backend.threads().run(rows, [&](int first, int) {
    sampling::ScoringPolicy* policy = outputs[first].policy;
    if (first > 0 && outputs[first - 1].policy == policy) return;
    for (int row = first; row < rows && outputs[row].policy == policy; ++row) {
      const std::span<const float> state = states.subspan(row * width, width);
      sampling::Scores scores(model_.vocabulary.complete(scanned[row], state), state, model_.vocabulary);
      policy->observe(outputs[row].sequence, outputs[row].position, scores);
    }
  });
}

}  // namespace quire::runtime
