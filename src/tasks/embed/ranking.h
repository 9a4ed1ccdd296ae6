#pragma once

#include <span>
#include <vector>

namespace quire::tasks {

struct RankedDocument {
  std::size_t index;
  float score;
};

// The best first, and equal ones in their given order. A score is the logit, or with `by_sigmoid` its sigmoid.
std::vector<RankedDocument> rank_documents(std::span<const float> logits, bool by_sigmoid);

}  // namespace quire::tasks
