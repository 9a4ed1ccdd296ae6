#include "batch/resume_points.h"

#include <algorithm>
#include <limits>

namespace quire::batch {

PointSearch::PointSearch(const Group& group)
    : shape_(group.traits.cache),
      end_(static_cast<int>(group.sequences[0].shared.size())),
      point_(end_),
      window_start_(group.sequences[0].first_window_block) {}

void PointSearch::pass_block(bool has_window_block, bool has_snapshot) {
  ++end_;
  if (!has_window_block) window_start_ = end_;
  const bool has_window = shape_.window == 0 || window_start_ <= shape_.first_window_block(end_);
  const bool has_state = shape_.state_bytes == 0 || has_snapshot;
  if (has_window && has_state) point_ = end_;
}

int last_point_of_prompt(const Group& group) { return std::max(0, group.prompt_length / kBlockTokens - 1); }

int deepest_point_within(const execution::CacheShape& shape, Bytes capacity) {
  const Bytes window_blocks = shape.window == 0 ? 0 : shape.most_window_blocks() - shape.kWindowBlocksAhead;
  const Bytes points = 2 * (shape.state_bytes + window_blocks * shape.window_block_bytes);
  const Bytes blocks = (capacity - std::min(capacity, points)) / shape.block_bytes;
  return static_cast<int>(std::min<Bytes>(blocks, std::numeric_limits<int>::max()));
}

std::vector<int> likely_points(const Group& group) {
  std::vector<int> points{last_point_of_prompt(group), group.branch_point, group.deepest_cacheable_point};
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
