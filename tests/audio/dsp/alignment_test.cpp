#include "audio/dsp/alignment.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace quire::audio {
namespace {

// Four rows over 60 positions, each with a peak four positions after its start, and a spike where the last is not.
AttentionMap four_rows(std::size_t most_weights) {
  const std::vector<int> edges{0, 12, 21, 48, 60};
  AttentionMap attention(2, 4, 60, most_weights);
  for (int row = 0; row < 4; ++row) {
    std::vector<float> weights(1500, 0.001F);
    std::fill(weights.begin() + edges[row], weights.begin() + edges[row + 1], 0.1F);
    weights[edges[row] + 4] = 0.2F;
    if (row == 3) weights[30] = 1;
    for (int head = 0; head < 2; ++head) attention.record(head, row, weights);
  }
  return attention;
}

TEST(Alignment, FollowsTheAttentionAndIgnoresSpikes) {
  EXPECT_EQ(align_rows(four_rows(SIZE_MAX), 4), (std::vector<int>{0, 24, 42, 96}));
  EXPECT_EQ(anchor_rows(four_rows(SIZE_MAX), 4), (std::vector<int>{9, 33, 51, 105}));
}

TEST(Alignment, PoolsPositionsToFitItsMemory) {
  EXPECT_EQ(four_rows(160).weights.size(), 160);
  EXPECT_EQ(anchor_rows(four_rows(160), 4), (std::vector<int>{9, 33, 51, 105}));
}

TEST(Alignment, TakesMoreRowsThanColumns) { EXPECT_EQ(align_rows({1, 3, 1}, 3), (std::vector<int>{0, 0, 0})); }

}  // namespace
}  // namespace quire::audio
