#include "tasks/embed/ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace quire::tasks {

// The order is the logits', since the sigmoid rounds all large ones to 1.
std::vector<RankedDocument> rank_documents(std::span<const float> logits, bool by_sigmoid) {
  std::vector<RankedDocument> ranked;
  ranked.reserve(logits.size());
  for (const float logit : logits) ranked.push_back({.index = ranked.size(), .score = logit});
  std::ranges::stable_sort(ranked, std::greater(), &RankedDocument::score);
  if (!by_sigmoid) return ranked;
  for (RankedDocument& document : ranked) document.score = 1 / (1 + std::exp(-document.score));
  return ranked;
}

}  // namespace quire::tasks
