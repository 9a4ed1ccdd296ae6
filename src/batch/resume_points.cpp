#include "batch/resume_points.h"

#include <algorithm>

namespace quire::batch {

int last_point_of_prompt(const Group& group) { return std::max(0, group.prompt_length / kBlockTokens - 1); }

std::vector<int> likely_points(const Group& group) {
  std::vector<int> points{last_point_of_prompt(group), group.branch_point};
  for (const int position : group.work.resume_hints) points.push_back(position / kBlockTokens);
  std::erase(points, 0);
  return points;
}

Worth worth_of_point(const Group& group, int boundary) {
  if (std::ranges::count(likely_points(group), boundary) > 0) return Worth::likely;
  const int into_reply = boundary - last_point_of_prompt(group);
  return into_reply > 0 && into_reply % kBlocksBetweenPoints == 0 ? Worth::incidental : Worth::none;
}

Worth worth_of_window_block(const Group& group, int block) {
  const execution::CacheShape& shape = group.traits.cache;
  for (const int point : likely_points(group)) {
    if (block >= shape.first_window_block(point) && block < point) return Worth::likely;
  }
  return block >= shape.first_window_block(last_point_of_prompt(group)) ? Worth::incidental : Worth::none;
}

}  // namespace quire::batch
