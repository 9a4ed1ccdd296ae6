#pragma once

#include <algorithm>
#include <span>

#include "accel/state_store.h"

namespace quire::models {

// The consecutive rows of a step that belong to one sequence, with its recurrent state.
struct RecurrentRun {
  // A thread takes this many rows at most through one part of the state, so that their inputs stay in its cache.
  static constexpr int kMostRows = 32;

  int row;
  int count;
  int position;  // of the first row
  const accel::StateStore* store;
  execution::BlockId state;
  std::span<const execution::StateSnapshot> snapshots;

  // Takes one part of the state, `floats` long from `offset`, through all the rows, and fills that part of the
  // snapshots on the way. advance(part, first row, count) is called for the rows in order.
  template <typename Advance>
  void advance_part(std::size_t offset, std::size_t floats, const Advance& advance) const {
    float* const part = store->address(state) + offset;
    if (position == 0) std::fill_n(part, floats, 0.F);
    auto next = snapshots.begin();
    for (int done = 0; done < count;) {
      int end = std::min(count, done + kMostRows);
      if (next != snapshots.end()) end = std::min(end, next->position - position);
      advance(part, row + done, end - done);
      done = end;
      for (; next != snapshots.end() && next->position == position + done; ++next)
        std::copy_n(part, floats, store->address(next->block) + offset);
    }
  }
};

// Parts of a state start on cache lines, since different threads write them.
inline constexpr std::size_t kStatePartFloats = 16;

}  // namespace quire::models
