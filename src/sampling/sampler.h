#pragma once

#include <cstdint>
#include <optional>

#include "sampling/scores.h"

namespace quire::sampling {

struct Sampling {
  float temperature = 1;  // 0 is greedy
  float top_p = 1;
  std::optional<int> top_k;
  float min_p = 0;
};

// A number in [0, 1) that depends on nothing but its arguments.
double uniform_draw(std::uint64_t seed, int choice, int position);

// Picks the token at `draw` from refined scores, at a temperature above 0. Filters apply in transformers' order:
// top-k, top-p, min-p.
Token sample(const Scores& scores, const Sampling& sampling, double draw);

}  // namespace quire::sampling
