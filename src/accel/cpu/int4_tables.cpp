#include "accel/cpu/int4_tables.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quire::accel::cpu {
namespace {

constexpr int kLloydRounds = 5;
constexpr int kZeroValue = 128;
// So that a patch's errors add up in 16 bits.
constexpr int kLargestError = UINT16_MAX / kPatchWeights;
// The upper half of the 16 levels that best round a normal distribution, in standard deviations (Max, 1960).
constexpr std::array kNormalLevels{0.128F, 0.388F, 0.657F, 0.942F, 1.256F, 1.618F, 2.069F, 2.733F};

// Halfway between the quantiles of two patches and the normal levels for their spread. Tables that start so differ as
// patches do, which Lloyd's algorithm would be slow to find.
Int4Tables::Table first_guess(const Patch& one, const Patch& other) {
  std::array<int, 2 * kPatchWeights> values{};
  std::ranges::merge(one, other, values.begin());
  std::ranges::sort(values);
  float squares = 0;
  for (const int value : values) squares += static_cast<float>((value - kZeroValue) * (value - kZeroValue));
  const float deviation = std::sqrt(squares / values.size());

  constexpr int kPerLevel = values.size() / kInt4Levels;
  constexpr int kHalf = kInt4Levels / 2;
  Int4Tables::Table table{};
  for (int level = 0; level < kInt4Levels; ++level) {
    const auto share = std::span(values).subspan(static_cast<std::size_t>(level) * kPerLevel, kPerLevel);
    const float quantile = static_cast<float>(std::reduce(share.begin(), share.end())) / kPerLevel;
    const float normal = level < kHalf ? -kNormalLevels[kHalf - 1 - level] : kNormalLevels[level - kHalf];
    table[level] = std::clamp<long>(std::lround((quantile + kZeroValue + normal * deviation) / 2), 1, UINT8_MAX);
  }
  return table;
}

}  // namespace

Int4Tables::Int4Tables(std::span<const Patch> samples, Workers& workers)
    : kernels_(workers.kernels), errors_(std::size_t{kValues} * kInt4Tables), nearest_(errors_.size()) {
  // The first table never changes. It holds the smallest codes exactly, so weights that are scaled down far enough are
  // sure to stay small.
  std::iota(tables_[0].begin(), tables_[0].end(), kZeroValue - kInt4Levels / 2);
  for (std::size_t table = 1; table < kInt4Tables; ++table) {
    const std::size_t first = table * samples.size() / kInt4Tables;
    tables_[table] = first_guess(samples[first], samples[(first + 1) % samples.size()]);
  }
  index_levels();
  for (int round = 0; round < kLloydRounds; ++round) {
    move_levels_to_means(samples, workers.pool);
    index_levels();
  }
}

void Int4Tables::index_levels() {
  for (int table = 0; table < kInt4Tables; ++table) {
    Table& levels = tables_[table];
    std::ranges::sort(levels);
    int level = 0;
    for (int value = 0; value < kValues; ++value) {
      while (level + 1 < kInt4Levels && 2 * value > levels[level] + levels[level + 1]) ++level;
      const int error = value - levels[level];
      nearest_[table * kValues + value] = level;
      errors_[value * kInt4Tables + table] = std::min(error * error, kLargestError);
    }
  }
}

void Int4Tables::move_levels_to_means(std::span<const Patch> samples, ThreadPool& pool) {
  std::vector<std::uint8_t> choices(samples.size());
  pool.run(pool.size(), [&](int task, int /*thread*/) {
    const std::size_t end = (task + 1) * samples.size() / pool.size();
    for (std::size_t at = task * samples.size() / pool.size(); at < end; ++at) choices[at] = best_for(samples[at]);
  });

  struct Mean {
    int sum = 0;
    int count = 0;
  };
  std::vector<std::array<Mean, kInt4Levels>> means(kInt4Tables);
  for (std::size_t at = 0; at < samples.size(); ++at) {
    for (const std::uint8_t value : samples[at]) {
      Mean& mean = means[choices[at]][nearest_in(choices[at])[value]];
      mean.sum += value;
      ++mean.count;
    }
  }
  for (int table = 1; table < kInt4Tables; ++table) {
    for (int level = 0; level < kInt4Levels; ++level) {
      // The old level counts as one more value, so one that nothing chose stays.
      const int sum = means[table][level].sum + tables_[table][level];
      const int count = means[table][level].count + 1;
      tables_[table][level] = (2 * sum + count) / (2 * count);
    }
  }
}

}  // namespace quire::accel::cpu
