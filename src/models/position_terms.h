#pragma once

#include <vector>

#include "models/decoder.h"

namespace quire::models {

// What attention needs of each row's position. It is the same in all layers, so it is worked out once for a step.
class PositionTerms {
 public:
  // A backend that keeps whole steps works out the rotations itself.
  PositionTerms(const Decoder& decoder, bool with_rotations)
      : decoder_(decoder), rotations_(with_rotations ? decoder.ropes.size() : 0) {}

  std::size_t floats_per_row() const;

  void clear();
  void add_rows(int position, int count, bool is_long);

  // As accel::AttentionSpec takes them.
  const float* rotations(int rope) const { return rotations_.empty() ? nullptr : rotations_[rope].data(); }
  const float* query_factors() const { return decoder_.query_growth ? query_factors_.data() : nullptr; }

 private:
  const Decoder& decoder_;
  std::vector<std::vector<float>> rotations_;  // [rope][rows][cosines, sines]
  std::vector<float> query_factors_;           // [rows]
};

}  // namespace quire::models
