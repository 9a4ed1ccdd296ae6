#pragma once

#include <span>
#include <vector>

namespace quire::audio {

// Cross-attention weights of some heads, [head][row][column]: a row for each token, a column for each 20 ms.
struct AttentionMap {
  int heads = 0;
  int rows = 0;
  int columns = 0;
  std::vector<float> weights;

  std::span<float> row(int head, int index) {
    return std::span(weights).subspan((static_cast<std::size_t>(head) * rows + index) * columns, columns);
  }
};

// The column at which each of the first `rows` rows begins on the best monotonic path, by Whisper's recipe:
// standardise over rows, median-filter over time, average the heads, then dynamic time warping.
std::vector<int> align_rows(AttentionMap attention, int rows);

}  // namespace quire::audio
