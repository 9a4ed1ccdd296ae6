#pragma once

#include <span>
#include <vector>

#include "accel/backend.h"
#include "accel/board/attention/device_kv_store.h"
#include "accel/board/device/tables.h"

namespace quire::accel::board {

// Consecutive rows of one run, and the keys that they store or attend to.
struct Stretch {
  const SequenceRows* run;
  int row;
  int count;
  int first_key;
  int end_key;
  bool causal;  // the last row's own key is the last of them; otherwise every row sees them all

  int first_block() const { return first_key / execution::kBlockTokens; }
  int end_block() const { return divide_up(end_key, execution::kBlockTokens); }
};

// The stretches that one pass of shaders takes, as shaders/attention/step_table.glsl reads them: an entry for each row,
// and then the addresses of their blocks.
class StepTable {
 public:
  static constexpr int kEntryWords = 5;

  // Their rows must be in rising order. `query_factors` is as in AttentionSpec.
  StepTable(std::span<const Stretch> stretches, const DeviceKvStore& store, const float* query_factors);

  static std::size_t words_for(const Stretch& stretch) {
    return stretch.count * kEntryWords + 2 * (stretch.end_block() - stretch.first_block());
  }

  int entries() const { return entries_; }
  // The part of some rows from which the entries count.
  Rows part_of(Rows rows) const { return {rows.buffer, rows.first + first_row_, end_row_ - first_row_}; }

  // More words may be added at the end.
  Words words;

 private:
  int entries_ = 0;
  int first_row_;
  int end_row_;
};

}  // namespace quire::accel::board
