#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "server/body/spool.h"
#include "support/errors.h"

namespace quire::server {
namespace {

RC_GTEST_PROP(Spool, IsAQueueInMemoryOnLoanOrOnDisk, (bool can_borrow)) {
  const auto ledger = std::make_shared<Ledger>();
  ledger->set_capacity(Account::clients, can_borrow ? kMiB : 0);
  Spool spool(ledger);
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
  RC_ASSERT(ledger->used(Account::clients) + ledger->used(Account::spools) == Bytes{0});
}

TEST(Spool, AllShareOneBoundAndALargeOneLeavesRoomForSmallOnes) {
  const auto ledger = std::make_shared<Ledger>();
  ledger->set_capacity(Account::clients, 0);
  ledger->set_capacity(Account::spools, 16 * kMiB);
  Spool large(ledger);
  Spool other(ledger);
  large.append(std::string(15 * kMiB, 'a'));
  EXPECT_ERROR(large.append("a"), "may take 15.0 MiB");
  EXPECT_ERROR(other.append(std::string(kMiB, 'b')), "try again");
  other.append(std::string(kMiB / 2, 'b'));
  large.clear();
  other.append(std::string(kMiB, 'b'));
  EXPECT_EQ(ledger->used(Account::spools), kMiB + kMiB / 2);
}

}  // namespace
}  // namespace quire::server
