#include "runtime/decoder_runner.h"

#include "accel/thread_pool.h"

namespace quire::runtime {

DecoderRunner::DecoderRunner(accel::Backend& backend, models::LanguageModel model, execution::KvMode mode,
                             models::WeightFiles files)
    : backend_(backend),
      model_(std::move(model)),
      files_(std::move(files)),
      cache_(backend, model_.decoder, mode),
      pass_(backend, model_) {}

models::SequenceInput DecoderRunner::input_of(const batch::Chunk& chunk) {
  return {.tokens = chunk.tokens, .position = chunk.position, .outputs = chunk.outputs, .blocks = chunk.blocks};
}

std::span<const float> DecoderRunner::forward(std::span<const models::SequenceInput> inputs,
                                              models::AttentionWatcher watcher) {
  return pass_.forward(backend_, {.inputs = inputs, .cache = &cache_, .watcher = std::move(watcher)});
}

std::span<float> DecoderRunner::rounded_logits(std::span<const float> state) {
  return model_.lm_head.add_exact_terms(pass_.compute_logits(backend_, state)[0], state);
}

void DecoderRunner::score(std::span<const batch::Chunk> chunks, std::span<const float> states) {
  outputs_.clear();
  for (const batch::Chunk& chunk : chunks) {
    auto& policy = dynamic_cast<sampling::ScoringPolicy&>(*chunk.policy);
    const int end = chunk.position + static_cast<int>(chunk.tokens.size());
    for (int position = end - chunk.outputs; position < end; ++position) {
      const auto guess =
          position >= end - chunk.drafted ? std::optional(chunk.tokens[position - chunk.position]) : std::nullopt;
      outputs_.push_back({.policy = &policy, .sequence = chunk.sequence, .position = position, .guess = guess});
    }
  }

  // Each scan reads the whole head, so there are as few as can be, of even size.
  const std::size_t width = model_.decoder.shape.width;
  const std::size_t scans = divide_up(outputs_.size(), models::LanguageModelPass::kMaxLogitRows);
  for (std::size_t scan = 0; scan < scans; ++scan) {
    const std::size_t first = scan * outputs_.size() / scans;
    const std::size_t count = (scan + 1) * outputs_.size() / scans - first;
    show_scores(std::span(outputs_).subspan(first, count), states.subspan(first * width, count * width));
  }
  // A policy may have caught the error of its own read, and the engine must hear of it too.
  for (const auto& file : files_) file->require_intact();
}

// Policies observe in parallel. The task of a policy's first row takes all of its rows, in order.
void DecoderRunner::show_scores(std::span<const Output> outputs, std::span<const float> states) {
  const accel::HostRows scanned = pass_.compute_logits(backend_, states);
  const std::size_t width = model_.decoder.shape.width;
  const int rows = static_cast<int>(outputs.size());
  backend_.threads().run(rows, [&](int first, int /*thread*/) {
    sampling::ScoringPolicy* policy = outputs[first].policy;
    if (first > 0 && outputs[first - 1].policy == policy) return;
    for (int row = first; row < rows && outputs[row].policy == policy; ++row) {
      const std::optional<Token> guess = outputs[row].guess;
      if (guess && !policy->accept_guess(*guess)) continue;
      const std::span<const float> state = states.subspan(row * width, width);
      sampling::Scores scores(model_.lm_head.add_exact_terms(scanned[row], state), state, model_.lm_head);
      policy->observe(outputs[row].sequence, outputs[row].position, scores);
    }
  });
}

}  // namespace quire::runtime
