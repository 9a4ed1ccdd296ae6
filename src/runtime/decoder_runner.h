#pragma once

#include <functional>
#include <span>
#include <vector>

#include "batch/engine.h"
#include "models/language_model.h"
#include "models/weights/weight_file.h"
#include "sampling/scanner.h"

namespace quire::runtime {

// What the runners of all kinds that generate tokens share: a language model's step over its paged cache.
class DecoderRunner {
 public:
  // `files` are those that the model still reads while it serves.
  DecoderRunner(accel::Backend& backend, models::LanguageModel model, execution::KvMode mode,
                models::WeightFiles files);
  DecoderRunner(const DecoderRunner&) = delete;
  DecoderRunner& operator=(const DecoderRunner&) = delete;

  const models::LanguageModel& model() const { return model_; }
  const models::DecoderCache& cache() const { return cache_; }
  batch::BlockStores stores() const { return {cache_.full.get(), cache_.window.get(), cache_.state.get()}; }
  int max_step_tokens() const { return pass_.max_tokens(); }

  static models::SequenceInput input_of(const batch::Chunk& chunk);
  // Returns the wanted final states.
  accel::Rows forward(std::span<const models::SequenceInput> inputs, models::AttentionWatcher watcher = {});
  // Turns those states into scores, and shows each to its chunk's policy, which must be a ScoringPolicy.
  void score(std::span<const batch::Chunk> chunks, accel::Rows states);
  // The same for one state, and a caller that is no policy.
  void score(accel::Rows state, const sampling::ScoreNeeds& needs,
             const std::function<void(const sampling::Scores&)>& observe);

 private:
  struct Output {
    sampling::ScoringPolicy* policy;
    int sequence;
    int position;
    std::span<const Token> guesses;  // up to the one that the position holds
  };

  void show_scores(int first, int end, const sampling::Scanner::ScoresOf& scores_of);

  accel::Backend& backend_;
  const models::LanguageModel model_;
  const models::WeightFiles files_;
  const models::DecoderCache cache_;
  models::LanguageModelPass pass_;
  sampling::Scanner scanner_;
  std::vector<Output> outputs_;
};

}  // namespace quire::runtime
