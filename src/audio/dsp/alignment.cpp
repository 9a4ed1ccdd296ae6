#include "audio/dsp/alignment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"

namespace quire::audio {
namespace {

constexpr int kMedianWidth = 7;

// Each row is first scaled to sum to 1, since the columns beyond the audio are missing from it.
void centre_columns(AttentionMap& attention, int head) {
  const float share = 1 / static_cast<float>(attention.rows);
  std::vector<float> mean(attention.columns);
  for (int index = 0; index < attention.rows; ++index) {
    const std::span row = attention.row(head, index);
    const float scale = 1 / std::max(std::reduce(row.begin(), row.end()), 1e-30F);
    for (int i = 0; i < attention.columns; ++i) mean[i] += share * (row[i] *= scale);
  }
  for (int index = 0; index < attention.rows; ++index) {
    const std::span row = attention.row(head, index);
    for (int i = 0; i < attention.columns; ++i) row[i] -= mean[i];
  }
}

void standardise_columns(AttentionMap& attention, int head) {
  centre_columns(attention, head);
  const float share = 1 / static_cast<float>(attention.rows);
  std::vector<float> spread(attention.columns);
  for (int index = 0; index < attention.rows; ++index) {
    const std::span row = attention.row(head, index);
    for (int i = 0; i < attention.columns; ++i) spread[i] += share * row[i] * row[i];
  }
  for (float& value : spread) value = 1 / std::sqrt(std::max(value, 1e-30F));
  for (int index = 0; index < attention.rows; ++index) {
    const std::span row = attention.row(head, index);
    for (int i = 0; i < attention.columns; ++i) row[i] *= spread[i];
  }
}

// A fixed sequence of exchanges, which the compiler runs on several columns at once.
inline float median_from(const float* first) {
  std::array<float, kMedianWidth> values;
#pragma GCC unroll 7
  for (int i = 0; i < kMedianWidth; ++i) values[i] = first[i];
#pragma GCC unroll 4
  for (int last = kMedianWidth - 1; last >= kMedianWidth / 2; --last) {
#pragma GCC unroll 6
    for (int i = 0; i < last; ++i) {
      const float low = values[i] < values[i + 1] ? values[i] : values[i + 1];
      values[i + 1] = values[i] > values[i + 1] ? values[i] : values[i + 1];
      values[i] = low;
    }
  }
  return values[kMedianWidth / 2];
}

void add_median_filtered(std::span<const float> row, std::span<float> sum) {
  const int last = static_cast<int>(row.size()) - 1;
  std::vector<float> mirrored(row.size() + kMedianWidth - 1);
  for (int i = 0; i < std::ssize(mirrored); ++i) {
    mirrored[i] = row[std::max(0, last - std::abs(last - std::abs(i - kMedianWidth / 2)))];
  }
  for (std::size_t i = 0; i < row.size(); ++i) sum[i] += median_from(&mirrored[i]);
}

struct PathRow {
  int first = 0;  // columns, both on the path
  int last = -1;
};

// Dynamic time warping. `match_of` gives a row's match with each column.
std::vector<PathRow> best_path(int rows, int columns, const std::function<std::vector<float>(int)>& match_of) {
  enum Step : std::uint8_t { diagonal, next_row, next_column };
  constexpr float kUnreachable = -std::numeric_limits<float>::infinity();
  std::vector<Step> steps(static_cast<std::size_t>(rows) * columns);
  std::vector<float> above(columns + 1, kUnreachable);  // the best path's sum, by 1 + column
  std::vector<float> here(columns + 1);
  above[0] = 0;
  for (int row = 0; row < rows; ++row) {
    const std::vector<float> match = match_of(row);
    here[0] = kUnreachable;
    for (int column = 0; column < columns; ++column) {
      const std::array from{above[column], above[column + 1], here[column]};
      const auto* best = std::ranges::max_element(from);
      steps[row * columns + column] = static_cast<Step>(best - from.begin());
      here[column + 1] = *best + match[column];
    }
    above.swap(here);
  }

  std::vector<PathRow> path(rows);
  for (int row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
    path[row] = {column, std::max(path[row].last, column)};
    const Step step = steps[row * columns + column];
    if (step != next_column) --row;
    if (step != next_row) --column;
  }
  return path;
}

}  // namespace

AttentionMap::AttentionMap(int head_count, int row_count, int position_count, std::size_t most_weights)
    : heads(head_count), rows(row_count), positions(position_count) {
  const std::size_t all_rows = static_cast<std::size_t>(heads) * rows;
  pooled = static_cast<int>(1 + (all_rows * positions - 1) / most_weights);
  columns = divide_up(positions, pooled);
  weights.resize(all_rows * columns);
}

void AttentionMap::record(int head, int index, std::span<const float> by_position) {
  const std::span sums = row(head, index);
  for (int column = 0; column < columns; ++column) {
    const auto pool = by_position.subspan(column * pooled, std::min(pooled, positions - column * pooled));
    sums[column] = std::reduce(pool.begin(), pool.end());
  }
}

std::vector<int> align_rows(AttentionMap attention, int rows) {
  for (int head = 0; head < attention.heads; ++head) standardise_columns(attention, head);
  const auto match_of = [&](int row) {
    std::vector<float> match(attention.columns);
    for (int head = 0; head < attention.heads; ++head) add_median_filtered(attention.row(head, row), match);
    return match;
  };
  std::vector<int> starts;
  for (const PathRow row : best_path(rows, attention.columns, match_of))
    starts.push_back(2 * attention.pooled * row.first);
  return starts;
}

std::vector<int> anchor_rows(AttentionMap attention, int rows) {
  // The first token's heads often rest on the first positions, whatever is there.
  constexpr int kRestingPositions = 3;
  const int resting = std::min(divide_up(kRestingPositions, attention.pooled), attention.columns - 1);
  for (int head = 0; head < attention.heads; ++head) {
    std::ranges::fill(attention.row(head, 0).first(resting), 0);
    centre_columns(attention, head);
  }
  const auto match_of = [&](int row) {
    std::vector<float> match(attention.columns);
    for (int head = 0; head < attention.heads; ++head) {
      std::ranges::transform(attention.row(head, row), match, match.begin(), std::plus());
    }
    return match;
  };
  std::vector<int> anchors;
  for (const PathRow row : best_path(rows, attention.columns, match_of)) {
    const std::vector<float> match = match_of(static_cast<int>(anchors.size()));
    const auto peak = std::max_element(match.begin() + row.first, match.begin() + row.last + 1) - match.begin();
    anchors.push_back(attention.pooled * (2 * static_cast<int>(peak) + 1));
  }
  return anchors;
}

}  // namespace quire::audio
