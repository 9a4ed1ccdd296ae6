#pragma once

#include <algorithm>

#include "accel/backend.h"
#include "accel/thread_pool.h"

namespace quire::accel {

// Calls body(row) for each row, on as many of the host's threads as are worth waking for light work.
template <typename Body>
void for_each_row(Backend& backend, int rows, const Body& body) {
  constexpr int kLeastRowsPerThread = 4;
  const int tasks = std::min(backend.threads().size(), divide_up(rows, kLeastRowsPerThread));
  backend.threads().run(tasks, [&](int task, int /*thread*/) {
    for (int row = task * rows / tasks; row < (task + 1) * rows / tasks; ++row) body(row);
  });
}

}  // namespace quire::accel
