#include "sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "models/layers/lm_head.h"
#include "sampling/token_chooser.h"

namespace quire::sampling {
namespace {

// Scores that a test writes, over a head whose scan is exact.
class GivenScores {
 public:
  explicit GivenScores(std::vector<float> values)
      : values_(std::move(values)),
        backend_(accel::make_backend({.precision = execution::Precision::fp32, .threads = 1})),
        packer_(*backend_, {}, no_cache_),
        lm_head_(*backend_, packer_,
                 {kWidth, kWidth, [](int, int rows, float* out) { std::fill_n(out, rows * kWidth, 0); }}, std::nullopt,
                 {}) {}

  Scores fresh() { return {row_ = values_, hidden_, lm_head_}; }

 private:
  static constexpr int kWidth = 32;

  std::vector<float> values_;
  std::vector<float> row_;
  std::vector<float> hidden_ = std::vector<float>(kWidth);
  std::unique_ptr<accel::Backend> backend_;
  models::PackedCache no_cache_;
  models::LinearPacker packer_;
  models::LmHead lm_head_;
};

// The filters by their definitions: a full sort, in double precision.
std::vector<double> sorted_control(const std::vector<float>& scores, const Sampling& sampling) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int token) { return scores[token]; });
  order.resize(std::min<std::size_t>(order.size(), sampling.top_k.value_or(order.size())));
  const auto weight = [&](int token) {
    return std::exp((1.0 * scores[token] - scores[order[0]]) / sampling.temperature);
  };
  double mass = 0;
  for (const int token : order) mass += weight(token);

  std::vector<double> chances(scores.size());
  double kept = 0;
  for (const int token : order) {
    if (weight(token) >= sampling.min_p) kept += chances[token] = weight(token);
    if (kept >= sampling.top_p * mass) break;
  }
  for (double& chance : chances) chance /= kept;
  return chances;
}

TEST(Sampler, EvenDrawsGiveTheDistributionThatSortingGives) {
  constexpr int kDraws = 2000;
  std::mt19937 random(1);
  std::vector<float> values(1003);
  for (float& value : values) value = std::normal_distribution<float>(-90, 3)(random);
  for (std::size_t token = 0; token < values.size(); token += 3) values[token] = -INFINITY;
  GivenScores given(values);
  const Scores scores = given.fresh();

  for (const Sampling& sampling :
       std::vector<Sampling>{{},
                             {.temperature = 1e-40F},
                             {.temperature = 2, .top_p = 0.9F},
                             {.temperature = 0.7F, .top_p = 0.5F},
                             {.top_p = 0},
                             {.top_k = 5},
                             {.temperature = 2, .top_k = 40},
                             {.top_k = 900},
                             {.top_k = 5000},
                             {.min_p = 0.05F},
                             {.temperature = 2, .top_p = 0.8F, .top_k = 30, .min_p = 0.1F}}) {
    const std::vector<double> chances = sorted_control(values, sampling);
    std::vector<int> counts(values.size());
    for (int draw = 0; draw < kDraws; ++draw) ++counts.at(sample(scores, sampling, (draw + 0.5) / kDraws));
    for (std::size_t token = 0; token < values.size(); ++token) {
      ASSERT_NEAR(counts[token], chances[token] * kDraws, chances[token] > 0 ? 1.01 : 0) << "token " << token;
    }
    for (const double edge : {0.0, std::nextafter(1.0, 0.0)}) EXPECT_GT(chances.at(sample(scores, sampling, edge)), 0);
  }
}

TEST(Sampler, ScoresThatAreNotNumbersAreAnError) {
  GivenScores given(std::vector<float>(100, NAN));
  EXPECT_THROW(sample(given.fresh(), {}, 0.5), Error);
}

TEST(Sampler, DrawsAreEvenAlongEachArgument) {
  constexpr int kDraws = 10'000, kBins = 10;
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<int> counts(kBins);
    for (int at = 0; at < kDraws; ++at) {
      ++counts.at(static_cast<int>(kBins * uniform_draw(axis == 0 ? at : 0, axis == 1 ? at : 0, axis == 2 ? at : 0)));
    }
    for (const int count : counts) EXPECT_NEAR(count, 1000, 4 * 30);  // four deviations
  }
  EXPECT_NE(uniform_draw(1, 0, 0), uniform_draw(0, 1, 0));
  EXPECT_NE(uniform_draw(0, 1, 0), uniform_draw(0, 0, 1));
}

TEST(TokenChooser, RepetitionCountsThePromptAndTheOtherPenaltiesOnlyTheReply) {
  GivenScores given({12, 4, -1, 0});
  const SamplingParams params{.sampling = {.temperature = 0},
                              .penalties = {.frequency = 0.5, .presence = 0.25, .repetition = 2, .bias = {{3, -7}}},
                              .top_logprobs = 4};
  TokenChooser chooser(params, std::nullopt, Tokens{0, 2}, {}, 0, 0);
  for (const float favourite : {6.0F, 6 - 0.75F, 6 - 1.25F}) {
    const std::vector<float> expected{favourite, 4, -2, -7};
    double total = 0;
    for (const float score : expected) total += std::exp(score);
    Scores scores = given.fresh();
    const TokenReport report = chooser.choose(scores);
    EXPECT_EQ(report.token, 0);
    ASSERT_EQ(report.alternatives.size(), 4);
    for (const auto& [token, logprob] : report.alternatives)
      EXPECT_NEAR(logprob, expected[token] - std::log(total), 1e-5);
  }
}

}  // namespace
}  // namespace quire::sampling
