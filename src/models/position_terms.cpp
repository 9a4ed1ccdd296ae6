#include "models/position_terms.h"

#include <cmath>

namespace quire::models {

std::size_t PositionTerms::floats_per_row() const {
  std::size_t floats = decoder_.query_growth ? 1 : 0;
  for (std::size_t index = 0; index < rotations_.size(); ++index)
    floats += 2 * decoder_.ropes[index].frequencies.size();
  return floats;
}

void PositionTerms::clear() {
  for (std::vector<float>& rotations : rotations_) rotations.clear();
  query_factors_.clear();
}

void PositionTerms::add_rows(int position, int count, bool is_long) {
  for (std::size_t index = 0; index < rotations_.size(); ++index) {
    const Rope& rope = decoder_.ropes[index];
    const std::vector<float>& frequencies =
        is_long && !rope.long_frequencies.empty() ? rope.long_frequencies : rope.frequencies;
    std::vector<float>& rotations = rotations_[index];
    for (int token = 0; token < count; ++token) {
      const auto steps = static_cast<float>(position + token);
      for (const float frequency : frequencies) rotations.push_back(rope.amplitude * std::cos(steps * frequency));
      for (const float frequency : frequencies) rotations.push_back(rope.amplitude * std::sin(steps * frequency));
    }
  }
  if (!decoder_.query_growth) return;
  const QueryGrowth growth = *decoder_.query_growth;
  for (int token = 0; token < count; ++token) {
    const int periods = (position + token) / growth.period;
    query_factors_.push_back(1 + growth.strength * std::log1p(static_cast<float>(periods)));
  }
}

}  // namespace quire::models
