#include "accel/board/attention/step_table.h"

#include <algorithm>
#include <array>
#include <bit>

namespace quire::accel::board {

StepTable::StepTable(std::span<const Stretch> stretches, const DeviceKvStore& store, const float* query_factors)
    : first_row_(stretches.front().row), end_row_(stretches.back().row + stretches.back().count) {
  for (const Stretch& stretch : stretches) entries_ += stretch.count;
  words.resize(Bytes(entries_) * kEntryWords);
  std::ptrdiff_t entry = 0;
  for (const Stretch& stretch : stretches) {
    // Where block 0 would be. That may be before the table's start, which the shader's arithmetic wraps back from.
    const int addresses = static_cast<int>(words.size()) - 2 * stretch.first_block();
    for (int block = stretch.first_block(); block < stretch.end_block(); ++block) {
      const VkDeviceAddress address = store.range_of(stretch.run->block_table[block]).memory->address();
      words.insert(words.end(), {static_cast<std::uint32_t>(address), static_cast<std::uint32_t>(address >> 32)});
    }
    const int end_row = stretch.row + stretch.count;
    for (int row = stretch.row; row < end_row; ++row, ++entry) {
      const int end_key = stretch.end_key - (stretch.causal ? end_row - 1 - row : 0);
      const float factor = query_factors != nullptr ? query_factors[row] : 1;
      const std::array<int, kEntryWords> fields{row - first_row_, end_key, addresses, std::bit_cast<int>(factor),
                                                stretch.run->is_long ? 1 : 0};
      std::ranges::copy(fields, words.begin() + entry * kEntryWords);
    }
  }
}

}  // namespace quire::accel::board
