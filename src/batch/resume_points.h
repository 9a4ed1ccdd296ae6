#pragma once

#include "batch/group.h"

// A model with windows or recurrent state can go on from a cached prefix only at a resume point: a block boundary at
// which the cache has the window before it, and a snapshot of the state. These rules say which boundaries to keep so.
// Boundary b is the start of block b.
namespace quire::batch {

using Worth = PrefixCache::Worth;

// A request that leaves an earlier reply computes fewer than this many of its blocks again.
inline constexpr int kBlocksBetweenPoints = 2;

// Follows the blocks that a cache has of a group's sequence, after those that it shares already, to their last point.
class PointSearch {
 public:
  explicit PointSearch(const Group& group);

  // The cache has the next full block. Each argument says whether it has that block of the same entry too.
  void pass_block(bool has_window_block, bool has_snapshot);

  // The boundary after the blocks that were passed.
  int end() const { return end_; }
  // The last boundary from which the sequence can go on. Without a later one, that at which the search started.
  int point() const { return point_; }

 private:
  const execution::CacheShape& shape_;
  int end_;
  int point_;
  int window_start_;  // every window block from here on is there
};

// The last resume point of a prompt. The next turn's template may rewrite the start of the reply's header, so it is at
// least a block before the end.
int last_point_of_prompt(const Group& group);

// The deepest point that a cache can keep, with the blocks before it and one other point.
int deepest_point_within(const execution::CacheShape& shape, Bytes capacity);

// Points that are known before the sequence gets there: the prompt's last, the request's hints, where the prompt left a
// cached one, and the deepest that can be kept of a sequence that is too long for the cache.
std::vector<int> likely_points(const Group& group);

// A reply comes back as history, often changed from some token on. So it has an incidental point at every other block.
Worth worth_of_point(const Group& group, int boundary);

// Of the best point whose window has that block.
Worth worth_of_window_block(const Group& group, int block);

}  // namespace quire::batch
