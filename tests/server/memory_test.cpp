#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "server/allowance.h"
#include "server/spool.h"

namespace quire::server {
namespace {

TEST(Allowance, AWaiterIsServedWhenItsBytesAreFree) {
  Allowance allowance;
  allowance.set_total(100);
  ASSERT_TRUE(allowance.try_take(80));
  int granted = 0;
  int withdrawn = 0;
  allowance.wait_for(&withdrawn, 90, [&] { ++withdrawn; });
  allowance.wait_for(&granted, 50, [&] { ++granted; });
  allowance.stop_waiting(&withdrawn);
  allowance.give_back(20);
  EXPECT_EQ(granted, 0);
  allowance.give_back(60);
  EXPECT_EQ(granted, 1);
  EXPECT_EQ(withdrawn, 0);
  EXPECT_EQ(allowance.used(), 50);
}

TEST(Allowance, SmallRequestsPassALargeOneButCannotStarveIt) {
  Allowance allowance;
  allowance.set_total(100);
  ASSERT_TRUE(allowance.try_take(1));
  bool granted = false;
  allowance.wait_for(&granted, 100, [&] { granted = true; });
  int passed = 0;
  for (; passed < 10'000 && allowance.try_take(1); ++passed) allowance.give_back(1);
  EXPECT_EQ(passed, 256);
  allowance.give_back(1);
  EXPECT_TRUE(granted);
}

RC_GTEST_PROP(Spool, IsAQueueInMemoryOnLoanOrOnDisk, (bool can_borrow)) {
  Allowance loans;
  loans.set_total(can_borrow ? kMiB : 0);
  Spool spool(loans);
  std::string model;
  char letter = 0;
  for (const int amount : *rc::gen::container<std::vector<int>>(12, rc::gen::inRange(-60'000, 90'000))) {
    if (amount > 0) {
      const std::string bytes(amount, ++letter);
      spool.append(bytes);
      model += bytes;
    } else {
      RC_ASSERT(spool.take(-amount) == model.substr(0, -amount));
      model.erase(0, -amount);
    }
    RC_ASSERT(spool.size() == model.size());
  }
  RC_ASSERT(spool.take(spool.size()) == model);
  RC_ASSERT(loans.used() == Bytes{0});
}

}  // namespace
}  // namespace quire::server
