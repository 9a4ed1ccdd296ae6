#include "audio/alignment.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace quire::audio {
namespace {

TEST(Alignment, FollowsTheAttentionAndIgnoresSpikes) {
  const std::vector<int> edges{0, 12, 20, 47, 60};
  AttentionMap attention{2, 4, 60, std::vector<float>(std::size_t{2} * 4 * 60, 0.001F)};
  for (int head = 0; head < 2; ++head) {
    for (int row = 0; row < 4; ++row) {
      std::ranges::fill(attention.row(head, row).subspan(edges[row], edges[row + 1] - edges[row]), 0.1F);
    }
    attention.row(head, 3)[30] = 1;
  }
  EXPECT_EQ(align_rows(attention, 4), (std::vector<int>{0, 12, 20, 47}));
}

TEST(Alignment, TakesMoreRowsThanColumns) {
  EXPECT_EQ(align_rows({1, 3, 1, {1, 1, 1}}, 3), (std::vector<int>{0, 0, 0}));
}

}  // namespace
}  // namespace quire::audio
