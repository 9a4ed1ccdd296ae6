#include "sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

#include "accel/vector_math.h"
#include "base/arithmetic.h"
#include "base/split_mix.h"

namespace quire::sampling {
namespace {

// One row's unnormalised probabilities. Every filter keeps the weights at or above some floor, so nothing is sorted.
class TokenWeights {
 public:
  // Below every weight that can be drawn, and above a masked token's.
  static constexpr float kLeast = 1e-30F;

  TokenWeights(const Scores& scores, float temperature) : math_(scores.math()) {
    const std::span<const float> values = scores.values();
    weights_.resize(values.size());
    maxima_.resize(divide_up(static_cast<int>(values.size()), kRun));
    constexpr float kColdest = 1e-9F;  // keeps the factor finite
    total_ = math_.exp_sum(values, math_.maximum(values), 1 / std::max(temperature, kColdest), weights_.data());
    math_.run_maxima(weights_, maxima_.data());
    largest_ = math_.maximum(maxima_);
  }

  float total() const { return total_; }
  float largest() const { return largest_; }
  float mass_from(float floor) const { return math_.sum_at_least(weights_, floor); }

  // The weight of the token at `rank`, counted from 1.
  float top_k_threshold(int rank) const {
    const auto at_rank = [rank](std::vector<float>& weights) {
      if (std::ssize(weights) < rank) return kLeast;
      std::ranges::nth_element(weights, weights.begin() + rank - 1, std::greater());
      return std::max(weights[rank - 1], kLeast);
    };
    // That many runs each hold a token at least this heavy.
    gathered_ = maxima_;
    const float bound = at_rank(gathered_);
    return at_rank(gather(bound));
  }

  // The highest floor that leaves `share` of `mass`, which is what lies at or above `floor`.
  float top_p_threshold(float floor, float mass, float share) const {
    // Lighter tokens cannot make up the rest of the mass, even all together.
    floor = std::clamp((1 - share) * mass / static_cast<float>(weights_.size()), floor, largest_);
    const std::vector<float>& candidates = gather(floor);
    // A bisection over bit patterns, since positive floats are ordered as their bits are.
    auto enough = std::bit_cast<std::uint32_t>(floor);
    auto too_high = std::bit_cast<std::uint32_t>(largest_) + 1;
    while (too_high - enough > 1) {
      const std::uint32_t middle = enough + (too_high - enough) / 2;
      if (math_.sum_at_least(candidates, std::bit_cast<float>(middle)) >= share * mass) {
        enough = middle;
      } else {
        too_high = middle;
      }
    }
    return std::bit_cast<float>(enough);
  }

  // Lays the weights at or above `floor` end to end, in the order of their ids, and finds the one at `draw`.
  Token inverse_cdf(float floor, double draw) const {
    double rest = 0;
    gathered_.resize(maxima_.size());
    for (std::size_t index = 0; index < maxima_.size(); ++index) {
      gathered_[index] = maxima_[index] < floor ? 0 : math_.sum_at_least(run(index), floor);
      rest += gathered_[index];
    }
    rest *= draw;
    const std::size_t index = find_share(gathered_, floor, rest);
    return static_cast<Token>(index * kRun + find_share(run(index), floor, rest));
  }

 private:
  static constexpr int kRun = accel::VectorMath::kMaximumRun;

  // Takes the shares before the one found off `rest`. If rounding leaves some over, the last share has it.
  static std::size_t find_share(std::span<const float> shares, float floor, double& rest) {
    std::size_t found = 0;
    double passed = 0;
    double before_found = 0;
    for (std::size_t index = 0; index < shares.size() && passed <= rest; ++index) {
      if (shares[index] < floor) continue;
      found = index;
      before_found = passed;
      passed += shares[index];
    }
    rest -= before_found;
    return found;
  }

  std::span<const float> run(std::size_t index) const {
    const std::span<const float> tail = std::span(weights_).subspan(index * kRun);
    return tail.first(std::min<std::size_t>(kRun, tail.size()));
  }

  std::vector<float>& gather(float floor) const {
    gathered_.resize(weights_.size());
    std::size_t count = 0;
    for (std::size_t index = 0; index < maxima_.size(); ++index) {
      if (maxima_[index] < floor) continue;
      for (const float weight : run(index)) {
        gathered_[count] = weight;
        count += weight >= floor ? 1 : 0;
      }
    }
    gathered_.resize(count);
    return gathered_;
  }

  // Kept from row to row, so that a step allocates nothing.
  static inline thread_local std::vector<float> weights_;   // [vocabulary]
  static inline thread_local std::vector<float> maxima_;    // [runs of kRun weights]
  static inline thread_local std::vector<float> gathered_;  // scratch

  const accel::VectorMath& math_;
  float total_;
  float largest_;
};

}  // namespace

double uniform_draw(std::uint64_t seed, int choice, int position) {
  constexpr int kBits = std::numeric_limits<double>::digits;
  const std::uint64_t bits = split_mix(split_mix(split_mix(seed) + choice) + position);
  return static_cast<double>(bits >> (64 - kBits)) / static_cast<double>(std::uint64_t{1} << kBits);
}

Token sample(const Scores& scores, const Sampling& sampling, double draw) {
  const TokenWeights weights(scores, sampling.temperature);
  if (!(weights.total() >= TokenWeights::kLeast)) fail(Fault::internal, "the model's scores are not numbers");
  float floor = sampling.top_k ? weights.top_k_threshold(*sampling.top_k) : TokenWeights::kLeast;
  if (sampling.top_p < 1) {
    floor = weights.top_p_threshold(floor, sampling.top_k ? weights.mass_from(floor) : weights.total(), sampling.top_p);
  }
  return weights.inverse_cdf(std::max(floor, sampling.min_p * weights.largest()), draw);
}

}  // namespace quire::sampling
