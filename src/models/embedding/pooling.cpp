#include "models/embedding/pooling.h"

#include <algorithm>
#include <cmath>

namespace quire::models {

void pool_states(Pooling pooling, const accel::VectorMath& math, accel::HostRows states, int first, int end,
                 std::span<float> pooled) {
  std::copy_n(states[pooling == Pooling::last_token ? end - 1 : first], pooled.size(), pooled.begin());
  if (pooling == Pooling::cls || pooling == Pooling::last_token) return;
  if (pooling == Pooling::max) {
    const auto larger = [](float left, float right) { return std::max(left, right); };
    for (int row = first + 1; row < end; ++row)
      std::transform(pooled.begin(), pooled.end(), states[row], pooled.begin(), larger);
    return;
  }
  const auto weight_of = [pooling](int row) {
    return pooling == Pooling::weighted_mean ? static_cast<float>(row + 1) : 1.F;
  };
  float total = weight_of(first);
  math.scale(pooled, total);
  for (int row = first + 1; row < end; ++row) {
    math.add_scaled(pooled, states[row], weight_of(row));
    total += weight_of(row);
  }
  math.scale(pooled, 1 / (pooling == Pooling::mean_sqrt_length ? std::sqrt(total) : total));
}

}  // namespace quire::models
