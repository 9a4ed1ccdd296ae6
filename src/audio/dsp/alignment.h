#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quire::audio {

// Cross-attention weights of some heads, [head][row][column]: a row for each token, a column for `pooled` of the
// encoder's positions, which are 20 ms each.
struct AttentionMap {
  AttentionMap() = default;
  // Pools as many positions in a column as it takes to have at most about `most_weights`.
  AttentionMap(int head_count, int row_count, int position_count, std::size_t most_weights = SIZE_MAX);

  // Calls for different heads or rows may overlap.
  void record(int head, int index, std::span<const float> by_position);

  int heads = 0;
  int rows = 0;
  int positions = 0;
  int pooled = 1;
  int columns = 0;
  std::vector<float> weights;

  std::span<float> row(int head, int index) {
    return std::span(weights).subspan((static_cast<std::size_t>(head) * rows + index) * columns, columns);
  }
};

// Both find the best monotonic path through the first `rows` rows, and give a frame of 10 ms for each.

// Where each row begins, by Whisper's recipe: standardise over rows, median-filter over time, average the heads, then
// dynamic time warping.
std::vector<int> align_rows(AttentionMap attention, int rows);

// Where each row has the most attention. Standardising makes much of faint attention, and would draw rows into audio
// that the model passed over, so this only takes away what all rows share.
std::vector<int> anchor_rows(AttentionMap attention, int rows);

}  // namespace quire::audio
