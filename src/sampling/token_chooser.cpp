#include "sampling/token_chooser.h"

#include <algorithm>
#include <functional>

namespace quire::sampling {
namespace {

// `token` and `best` are refined.
TokenReport report_chances(const Scores& scores, Token token, std::span<const Token> best, int alternatives) {
  const float total = scores.log_sum();
  const auto logprob = [&](Token of) { return std::min(scores.values()[of] - total, 0.0F); };
  TokenReport report{token, logprob(token)};
  best = best.first(std::min<std::size_t>(best.size(), alternatives));
  report.alternatives.reserve(best.size());
  for (const Token other : best) report.alternatives.push_back({other, logprob(other)});
  return report;
}

}  // namespace

TokenChooser::TokenChooser(const SamplingParams& params, std::optional<text::ReplyGrammarState> grammar,
                           std::span<const Token> prompt, std::span<const Token> end_tokens, std::uint64_t seed,
                           int sample)
    : params_(params), end_tokens_(end_tokens), seed_(seed), sample_(sample), grammar_(std::move(grammar)) {
  if (params.penalties.repetition == 1) return;
  for (const Token token : prompt) counts_[token] = 0;
}

std::optional<ScoreNeeds> TokenChooser::needs(std::span<const Token> first_chosen) const {
  const Penalties& penalties = params_.penalties;
  const std::size_t adjusted = penalties.bias.size() + counts_.size() + first_chosen.size();
  if (grammar_ || params_.sampling.temperature != 0 || adjusted > accel::kMostAdjustments) return std::nullopt;
  ScoreNeeds needs{.exactness = params_.top_logprobs ? ScoreNeeds::Exactness::values : ScoreNeeds::Exactness::winner,
                   .steepness = penalties.steepness()};
  std::map<Token, int> counts = counts_;
  if (penalties.counts_tokens()) {
    for (const Token token : first_chosen) ++counts[token];
  }
  for (const auto& [token, count] : counts) {
    const auto bias = penalties.bias.find(token);
    needs.adjustments.push_back(
        {token, bias != penalties.bias.end() ? bias->second : 0, penalties.repetition, penalties.for_count(count)});
  }
  for (const auto& [token, bias] : penalties.bias) {
    if (!counts.contains(token)) needs.adjustments.push_back({token, bias});
  }
  return needs;
}

TokenReport TokenChooser::choose(Scores& scores) {
  if (grammar_) grammar_->mask(scores.values(), end_tokens_);
  adjust(scores);
  TokenReport report = pick(scores);
  ++chosen_;
  if (params_.penalties.counts_tokens()) ++counts_[report.token];
  if (grammar_) {
    grammar_->advance(report.token);
    complete_ = grammar_->complete();
  }
  return report;
}

void TokenChooser::adjust(Scores& scores) const {
  const Penalties& penalties = params_.penalties;
  if (penalties.bias.empty() && counts_.empty()) return;
  const std::span<float> values = scores.values();
  for (const auto& [token, amount] : penalties.bias) values[token] += amount;
  for (const auto& [token, count] : counts_) values[token] = penalised(values[token], count);
  scores.set_adjustment(std::bind_front(&TokenChooser::adjusted, this), penalties.steepness());
}

float TokenChooser::penalised(float score, int count) const {
  const Penalties& penalties = params_.penalties;
  score = score > 0 ? score / penalties.repetition : score * penalties.repetition;
  return score - penalties.for_count(count);
}

// What adjust() does to one token.
float TokenChooser::adjusted(Token token, float score) const {
  const std::map<Token, float>& bias = params_.penalties.bias;
  if (const auto amount = bias.find(token); amount != bias.end()) score += amount->second;
  const auto count = counts_.find(token);
  return count == counts_.end() ? score : penalised(score, count->second);
}

TokenReport TokenChooser::pick(Scores& scores) const {
  const bool greedy = params_.sampling.temperature == 0;
  if (greedy && !params_.top_logprobs) return {scores.refine_winner()};
  const Tokens best = scores.refine_best();
  const Token token = greedy ? best.at(0) : sample(scores, params_.sampling, uniform_draw(seed_, sample_, chosen_));
  if (!params_.top_logprobs) return {token};
  scores.refine(token);
  return report_chances(scores, token, best, *params_.top_logprobs);
}

ScoreNeeds needs_of_given_token(Token token) { return {.exactness = ScoreNeeds::Exactness::values, .named = {token}}; }

TokenReport score_given_token(Scores& scores, Token token, int alternatives) {
  scores.refine(token);
  return report_chances(scores, token, scores.refine_best(), alternatives);
}

}  // namespace quire::sampling
