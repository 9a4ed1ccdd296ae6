#include "runtime/decoder_runner.h"

#include <algorithm>

#include "accel/thread_pool.h"

namespace quire::runtime {

DecoderRunner::DecoderRunner(accel::Backend& backend, models::LanguageModel model, execution::KvMode mode,
                             models::WeightFiles files)
    : backend_(backend),
      model_(std::move(model)),
      files_(std::move(files)),
      cache_(backend, model_.decoder, mode),
      pass_(backend, model_),
      scanner_(backend, model_.lm_head, pass_) {}

models::SequenceInput DecoderRunner::input_of(const batch::Chunk& chunk) {
  return {.tokens = chunk.tokens, .position = chunk.position, .outputs = chunk.outputs, .blocks = chunk.blocks};
}

accel::Rows DecoderRunner::forward(std::span<const models::SequenceInput> inputs, models::AttentionWatcher watcher) {
  return pass_.forward(backend_, {.inputs = inputs, .cache = &cache_, .watcher = std::move(watcher)});
}

void DecoderRunner::score(accel::Rows state, const sampling::ScoreNeeds& needs,
                          const std::function<void(const sampling::Scores&)>& observe) {
  scanner_.scan(
      state, [&](int /*row*/) { return needs; },
      [&](int row, int /*end*/, const sampling::Scanner::ScoresOf& scores_of) { observe(scores_of(row)); });
}

void DecoderRunner::score(std::span<const batch::Chunk> chunks, accel::Rows states) {
  outputs_.clear();
  for (const batch::Chunk& chunk : chunks) {
    auto& policy = dynamic_cast<sampling::ScoringPolicy&>(*chunk.policy);
    const int end = chunk.position + static_cast<int>(chunk.tokens.size());
    for (int position = end - chunk.outputs; position < end; ++position) {
      const int guessed = std::max(0, position + 1 - (end - chunk.drafted));
      outputs_.push_back({.policy = &policy,
                          .sequence = chunk.sequence,
                          .position = position,
                          .guesses = chunk.tokens.last(chunk.drafted).first(guessed)});
    }
  }

  const auto needs_of = [this](int row) {
    const Output& output = outputs_[row];
    return output.policy->needs(output.sequence, output.position, output.guesses);
  };
  scanner_.scan(states, needs_of, std::bind_front(&DecoderRunner::show_scores, this));
  // A policy may have caught the error of its own read, and the engine must hear of it too.
  for (const auto& file : files_) file->require_intact();
}

// Policies observe in parallel. The task of a policy's first row takes all of its rows, in order.
void DecoderRunner::show_scores(int first, int end, const sampling::Scanner::ScoresOf& scores_of) {
  backend_.threads().run(end - first, [&](int task, int /*thread*/) {
    const int start = first + task;
    sampling::ScoringPolicy* policy = outputs_[start].policy;
    if (start > first && outputs_[start - 1].policy == policy) return;
    for (int row = start; row < end && outputs_[row].policy == policy; ++row) {
      const std::span<const Token> guesses = outputs_[row].guesses;
      if (!guesses.empty() && !policy->accept_guess(guesses.back())) continue;
      sampling::Scores scores = scores_of(row);
      policy->observe(outputs_[row].sequence, outputs_[row].position, scores);
    }
  });
}

}  // namespace quire::runtime
