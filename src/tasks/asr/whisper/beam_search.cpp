#include "tasks/asr/whisper/beam_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "sampling/sampler.h"
#include "tasks/asr/whisper/token_rules.h"

namespace quire::tasks {

std::vector<sampling::TokenRange> BeamSearch::forbidden(const Tokens& tokens, Token size) const {
  std::vector<sampling::TokenRange> ranges = forbidden_after(format_, tokens, settings_.timestamps, size);
  if (must_emit_text(tokens)) ranges.push_back({format_.special.end, format_.special.end + 1});
  return ranges;
}

std::optional<sampling::ScoreNeeds> BeamSearch::needs(int sequence) const {
  using Exactness = sampling::ScoreNeeds::Exactness;
  if (settings_.temperature > 0) return std::nullopt;
  return sampling::ScoreNeeds{.exactness = is_greedy() ? Exactness::winner : Exactness::values,
                              .masked = forbidden(live_[sequence].tokens, std::numeric_limits<Token>::max()),
                              .split = format_.special.first_timestamp};
}

void BeamSearch::observe(int sequence, sampling::Scores& scores) {
  const Hypothesis& parent = live_[sequence];
  const std::span<float> values = scores.values();
  for (const auto [first, end] : forbidden(parent.tokens, static_cast<Token>(values.size())))
    std::fill(values.begin() + first, values.begin() + end, -std::numeric_limits<float>::infinity());

  const bool greedy = is_greedy();
  const auto refine = [&] { return greedy ? Tokens{scores.refine_winner()} : scores.refine_best(); };
  Tokens best = refine();
  // A timestamp must come when all of them together are likelier than any other token.
  const Token first_timestamp = format_.special.first_timestamp;
  const bool timestamp_due =
      settings_.timestamps && (format_.is_timestamp(best[0]) ||
                               scores.log_sum(first_timestamp, static_cast<Token>(values.size())) > values[best[0]]);
  if (timestamp_due) {
    std::ranges::fill(values.first(first_timestamp), -std::numeric_limits<float>::infinity());
    if (!greedy || !format_.is_timestamp(best[0])) best = refine();
  }
  const float total = scores.log_sum(timestamp_due ? first_timestamp : 0, static_cast<Token>(values.size()));

  if (settings_.temperature > 0) {
    const double draw = sampling::uniform_draw(/*seed=*/0, settings_.attempt, static_cast<int>(parent.tokens.size()));
    best = {sampling::sample(scores, {.temperature = settings_.temperature}, draw)};
  }
  // One more than the width, so that the beams stay full when one candidate is the end.
  best.resize(std::min<std::size_t>(best.size(), settings_.width + 1));
  for (const Token token : best) {
    const float logprob = parent.logprob + values[token] - total;
    if (std::isfinite(logprob)) candidates_.push_back({sequence, token, logprob});
  }
}

std::vector<batch::Continuation> BeamSearch::advance() {
  if (candidates_.empty() && finished_.empty()) fail(Fault::internal, "the speech model's scores are not numbers");
  std::ranges::sort(candidates_, {},
                    [](const Candidate& one) { return std::tuple(-one.logprob, one.parent, one.token); });
  std::vector<Hypothesis> survivors;
  std::vector<batch::Continuation> next;
  for (const Candidate& candidate : candidates_) {
    Hypothesis child = live_[candidate.parent];
    child.logprobs.push_back(candidate.logprob - child.logprob);
    child.logprob = candidate.logprob;
    const int kept = settings_.prefix_length + static_cast<int>(child.tokens.size());
    child.tokens.push_back(candidate.token);
    if (conclude(child)) {
      finished_.push_back(std::move(child));
      if (std::ssize(finished_) == settings_.width) return {};
    } else {
      survivors.push_back(std::move(child));
      next.push_back({.parent = candidate.parent, .keep = kept, .append = {candidate.token}});
      if (std::ssize(next) == settings_.width) break;
    }
  }
  live_ = std::move(survivors);
  candidates_.clear();
  return next;
}

// Whisper was trained to open a segment and stop when the segment runs past the window, and does so on most full
// windows. After a cut in a pause it has heard the whole segment, and writing it now saves encoding it again.
bool BeamSearch::must_emit_text(const Tokens& tokens) const {
  return tokens.size() > 2 && format_.is_timestamp(tokens.back()) && format_.is_timestamp(tokens.end()[-2]) &&
         format_.frame_of(tokens.back()) < settings_.empty_segment_limit;
}

bool BeamSearch::conclude(Hypothesis& hypothesis) const {
  Tokens& tokens = hypothesis.tokens;
  if (tokens.back() == format_.special.end) return true;
  const bool closes =
      tokens.size() > 1 && format_.is_timestamp(tokens.back()) && !format_.is_timestamp(tokens.end()[-2]);
  if (closes && format_.frame_of(tokens.back()) >= settings_.sound_end) {
    tokens.push_back(format_.special.end);
    return true;
  }
  hypothesis.loops = settings_.stop_loops && looping_tail(tokens) > 0;
  return hypothesis.loops || std::ssize(tokens) >= settings_.max_tokens;
}

const Hypothesis& BeamSearch::best() const {
  return *std::ranges::max_element(finished_, {},
                                   [](const Hypothesis& one) { return std::pair(!one.loops, one.average_logprob()); });
}

}  // namespace quire::tasks
