#include "sampling/scores.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "accel/vector_math.h"
#include "models/layers/lm_head.h"

namespace quire::sampling {
namespace {

constexpr float kMaskedScore = -std::numeric_limits<float>::infinity();

}  // namespace

const accel::VectorMath& Scores::math() const { return lm_head_.math(); }

void Scores::set_adjustment(Adjustment adjustment, float steepness) {
  adjustment_ = std::move(adjustment);
  steepness_ = steepness;
}

void Scores::refine(Token token) {
  if (unlisted_ || lm_head_.logits_are_exact() || values_[token] == kMaskedScore) return;
  refined_.resize(values_.size());
  if (refined_[token]) return;
  refined_[token] = true;
  const float exact = lm_head_.exact_score(token, hidden_);
  values_[token] = adjustment_ ? adjustment_(token, exact) : exact;
}

bool Scores::better(Token left, Token right) const {
  return values_[left] > values_[right] || (values_[left] == values_[right] && left < right);
}

// The best `most` tokens lie in the `most` runs with the best maxima, so few runs are looked into.
std::vector<Token> Scores::leaders(int most, float reach) const {
  constexpr int kRun = accel::VectorMath::kMaximumRun;
  const int size = static_cast<int>(values_.size());
  std::vector<float> maxima(divide_up(size, kRun));
  math().run_maxima(values_, maxima.data());
  float floor = std::max(math().maximum(maxima) - reach, std::numeric_limits<float>::lowest());
  std::vector<float> within;
  std::ranges::copy_if(maxima, std::back_inserter(within), [&](float maximum) { return maximum >= floor; });
  if (std::ssize(within) > most) {
    std::ranges::nth_element(within, within.begin() + most - 1, std::greater());
    floor = within[most - 1];
  }

  std::vector<Token> tokens;
  for (int run = 0; run < std::ssize(maxima); ++run) {
    if (maxima[run] < floor) continue;
    for (Token token = run * kRun; token < std::min(size, (run + 1) * kRun); ++token) {
      if (values_[token] >= floor) tokens.push_back(token);
    }
  }
  if (std::ssize(tokens) > most) {
    std::ranges::nth_element(tokens, tokens.begin() + most, std::bind_front(&Scores::better, this));
    tokens.resize(most);
  }
  if (tokens.empty()) fail(Fault::internal, "no token has a score: all are masked, or the weights are not numbers");
  return tokens;
}

std::vector<Token> Scores::refine_best() {
  std::vector<Token> best = leaders(kRefined, std::numeric_limits<float>::infinity());
  for (const Token token : best) refine(token);
  std::ranges::sort(best, std::bind_front(&Scores::better, this));
  return best;
}

Token Scores::refine_winner() {
  const std::vector<Token> close = leaders(kRefined, unlisted_ ? 0 : steepness_ * lm_head_.error_bound(hidden_));
  for (const Token token : close) refine(token);
  return std::ranges::min(close, std::bind_front(&Scores::better, this));
}

float Scores::log_sum(Token first, Token last) const {
  const std::span<const float> range = values_.subspan(first, last - first);
  const bool has_before = unlisted_ && first == 0 && last >= unlisted_->split;
  const bool has_after = unlisted_ && first <= unlisted_->split && last == std::ssize(values_);
  const float before = has_before ? unlisted_->before : kMaskedScore;
  const float after = has_after ? unlisted_->after : kMaskedScore;
  const float highest = std::max({math().maximum(range), before, after});
  if (highest == kMaskedScore) return highest;
  return highest +
         std::log(math().exp_sum(range, highest, 1, nullptr) + std::exp(before - highest) + std::exp(after - highest));
}

}  // namespace quire::sampling
