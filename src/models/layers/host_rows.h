#pragma once

#include "accel/backend.h"
#include "accel/each_row.h"
#include "accel/vector_math.h"

namespace quire::models {

inline accel::Rows first_rows(const std::unique_ptr<accel::Buffer>& buffer, int count) {
  return {.buffer = buffer.get(), .first = 0, .count = count};
}

// On the host, whatever the backend. map_rows() would need the norm among the Constants of one that keeps whole steps.
inline void normalize_in_place(accel::Backend& backend, const accel::Norm& norm, accel::Rows rows) {
  const accel::HostRows states = backend.write(rows);
  for_each_row(backend, rows.count, [&](int row) { backend.math().normalize(norm, states[row], states[row]); });
}

}  // namespace quire::models
