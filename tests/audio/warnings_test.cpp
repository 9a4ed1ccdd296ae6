#include "audio/warnings.h"

#include <gtest/gtest.h>

namespace quire::audio {
namespace {

TEST(Warnings, JoinNearLossesAndCountThoseBeyondTheLimit) {
  Warnings warnings;
  warnings.note_loss(1, 2);
  warnings.note_loss(2.5, 3);
  ASSERT_EQ(warnings.texts().size(), 1);
  EXPECT_NE(warnings.texts()[0].find("from 1.00 s to 3.00 s"), std::string::npos);
  for (int loss = 1; loss <= 30; ++loss) warnings.note_loss(10 * loss, 10 * loss + 1);
  EXPECT_EQ(warnings.texts().size(), kMostListedWarnings + 1);
  EXPECT_EQ(warnings.texts().back(), "and 11 more");
}

}  // namespace
}  // namespace quire::audio
