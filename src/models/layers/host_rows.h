#pragma once

#include <algorithm>

#include "accel/backend.h"
#include "accel/thread_pool.h"
#include "accel/vector_math.h"

namespace quire::models {

inline accel::Rows first_rows(const std::unique_ptr<accel::Buffer>& buffer, int count) {
  return {.buffer = buffer.get(), .first = 0, .count = count};
}

// Calls body(row) for each row, on as many of the host's threads as are worth waking for light work.
template <typename Body>
void for_each_row(accel::Backend& backend, int rows, const Body& body) {
  constexpr int kLeastRowsPerThread = 4;
  const int tasks = std::min(backend.threads().size(), divide_up(rows, kLeastRowsPerThread));
  backend.threads().run(tasks, [&](int task, int /*thread*/) {
    for (int row = task * rows / tasks; row < (task + 1) * rows / tasks; ++row) body(row);
  });
}

inline void normalize_in_place(accel::Backend& backend, const accel::Norm& norm, accel::Rows rows) {
  const accel::HostRows states = backend.write(rows);
  for_each_row(backend, rows.count, [&](int row) { backend.math().normalize(norm, states[row], states[row]); });
}

}  // namespace quire::models
