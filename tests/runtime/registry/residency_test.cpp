#include "runtime/registry/residency.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

namespace quire::runtime {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Ticket = Residency::Ticket;

constexpr Bytes kMemory = 100;

class FlatSizes : public ModelSizes {
 public:
  explicit FlatSizes(std::vector<Bytes> bytes) : bytes_(std::move(bytes)) {}

  Bytes room_beside(std::span<const int> models) const override {
    Bytes room = kMemory;
    for (const int model : models) room -= std::min(room, bytes_[model]);
    return room;
  }
  Bytes least_pool(int /*model*/) const override { return 2; }
  Bytes loading_bytes(int /*model*/) const override { return 3; }
  Bytes most_paused_leases() const override { return 10; }

 private:
  std::vector<Bytes> bytes_;
};

class ResidencyTest : public ::testing::Test {
 protected:
  // Any load takes no time.
  Residency::Moves plan() {
    Residency::Moves moves = residency.plan(largest_groups, now);
    if (moves.load) residency.loaded(*moves.load, now);
    return moves;
  }

  Ticket begin(int model, KvClaim claim = {}) {
    const Ticket ticket = residency.open(model, claim);
    plan();
    EXPECT_TRUE(residency.is_ready(ticket));
    return ticket;
  }

  void use_and_idle(int model) {
    residency.close(begin(model), now);
    now += 5;
  }

  FlatSizes sizes{{40, 40, 10, 60, 99}};
  Residency residency{sizes, 300};
  std::map<int, Bytes> largest_groups;
  double now = 1000;
};

TEST_F(ResidencyTest, EvictsTheLeastRecentlyUsedButNoneThatCouldStay) {
  for (const int model : {2, 1, 0}) use_and_idle(model);
  residency.open(3, {});
  const Residency::Moves moves = plan();
  EXPECT_THAT(moves.unload, ElementsAre(1, 0));
  EXPECT_EQ(moves.load, 3);
  EXPECT_TRUE(residency.is_resident(2));
}

TEST_F(ResidencyTest, UnloadsAfterTheIdleLimitUnlessPinnedOrInUse) {
  residency.add_pinned(0);
  begin(1);
  use_and_idle(2);
  EXPECT_THAT(plan().unload, IsEmpty());
  now += 300;
  EXPECT_THAT(plan().unload, ElementsAre(2));
}

TEST_F(ResidencyTest, RefusesWhatCannotFitBesideThePinned) {
  const Ticket too_large = residency.open(4, {});
  EXPECT_THAT(plan().refused, ElementsAre(too_large));
  residency.add_pinned(0);
  const Ticket beside = residency.open(3, {});
  EXPECT_THAT(plan().refused, ElementsAre(beside));
}

TEST_F(ResidencyTest, OthersPassAWaiterOnlyWhileAnOlderUseIsInItsWay) {
  const Ticket old = begin(0);
  begin(2);
  now += 5;
  const Ticket waiter = residency.open(3, {});
  plan();
  const Ticket passer = begin(0);
  residency.close(old, now);
  const Ticket late = residency.open(0, {});
  begin(2);
  EXPECT_FALSE(residency.is_ready(late));
  residency.close(passer, now);
  EXPECT_THAT(plan().unload, ElementsAre(0));
  EXPECT_TRUE(residency.is_ready(waiter));
}

TEST_F(ResidencyTest, ANewModelKeepsItsTurnBetweenTwoRequestsButNotWhileIdle) {
  const Ticket first = begin(0);
  const Ticket waiter = residency.open(3, {});
  plan();
  residency.close(first, now);
  now += 0.01;
  EXPECT_THAT(plan().unload, IsEmpty());
  residency.close(begin(0), now);
  now += 0.1;
  plan();
  EXPECT_TRUE(residency.is_ready(waiter));
}

TEST_F(ResidencyTest, AReplyTakesAnIdleModelsBytesOnlyWhenItGrowsIntoThem) {
  use_and_idle(1);
  begin(0, {.soon = 5, .most = 60});
  EXPECT_TRUE(residency.is_resident(1));
  largest_groups[0] = 18;
  EXPECT_THAT(plan().unload, ElementsAre(1));
}

TEST_F(ResidencyTest, TwoRepliesThatMightEachNeedTheOthersModelGoneDoNotBothBegin) {
  const Ticket first = begin(0, {.soon = 5, .most = 60});
  const Ticket second = begin(1);
  EXPECT_TRUE(residency.try_claim(second, {.soon = 5, .most = 20}, now));
  EXPECT_FALSE(residency.try_claim(second, {.soon = 5, .most = 21}, now));
  residency.close(first, now);
  plan();
  EXPECT_TRUE(residency.is_ready(second));
}

TEST_F(ResidencyTest, AReplyThatCouldPauseWithMuchOfTheLedgerDoesNotRunBesideAnotherModel) {
  const Ticket reply = begin(0, {.soon = 5, .most = 60, .lease = 11});
  const Ticket other = residency.open(2, {});
  plan();
  EXPECT_FALSE(residency.is_ready(other));
  EXPECT_TRUE(residency.try_claim(reply, {.soon = 5, .most = 60, .lease = 10}, now));
  plan();
  EXPECT_TRUE(residency.is_ready(other));
}

TEST_F(ResidencyTest, ACrowdWaitsForABusyModelEvictsAnIdleOneAndIsThenLeftToTheEngine) {
  const Ticket stream = begin(1, {.soon = 10, .most = 10});
  begin(0, {.soon = 8, .most = 8});
  now += 5;
  const Ticket crowding = residency.open(0, {.soon = 8, .most = 8});
  begin(0);
  EXPECT_FALSE(residency.is_ready(crowding));
  residency.close(stream, now);
  plan();
  EXPECT_TRUE(residency.is_ready(crowding));
  EXPECT_TRUE(residency.is_resident(1));
  for (int more = 0; more < 10; ++more) begin(0, {.soon = 8, .most = 8});
  EXPECT_FALSE(residency.is_resident(1));
}

// Clients that never pause, whose replies grow a byte at a time and stop while the pool has no room for that.
class Clients {
 public:
  Clients(unsigned seed, bool with_pinned) : random_(seed), with_pinned_(with_pinned) {
    if (with_pinned) residency_.add_pinned(0);
  }

  void tick() {
    now_ += 0.02;
    while (requests_.size() < 8) requests_.push_back(arrive());
    std::map<int, Bytes> largest_groups;
    for (const Request& request : requests_) {
      Bytes& largest = largest_groups[request.model];
      if (request.has_claimed) largest = std::max(largest, request.size);
    }
    const Residency::Moves moves = residency_.plan(largest_groups, now_);
    EXPECT_THAT(moves.refused, IsEmpty());
    for (const int model : moves.unload) {
      const auto runs = [&](const Request& request) { return request.model == model && request.has_claimed; };
      EXPECT_TRUE(std::ranges::none_of(requests_, runs));
    }
    if (moves.load) start_load(*moves.load);
    if (loading_ && now_ >= load_ends_) residency_.loaded(std::exchange(loading_, std::nullopt).value(), now_);
    for (Request& request : requests_) advance(request);
    std::erase_if(requests_, [](const Request& request) { return request.size > request.length; });
  }

  int served = 0;
  int loads = 0;
  int stalls = 0;
  double longest_wait = 0;

 private:
  struct Request {
    int model;
    Ticket ticket;
    double arrival;
    KvClaim claim;
    Bytes length;
    Bytes size = 1;
    bool has_claimed = false;
  };

  Request arrive() {
    const int model = static_cast<int>(random_() % 4);
    const Bytes reach = sizes_.room_beside(with_pinned_ && model != 0 ? std::vector{0, model} : std::vector{model});
    const Bytes most = random_() % 3 == 0 ? reach : 4;
    const Bytes length = random_() % 10 == 0 ? most : 4;
    return {model, residency_.open(model, {}), now_, {.soon = 4, .most = most}, length};
  }

  void start_load(int model) {
    EXPECT_FALSE(loading_);
    loading_ = model;
    load_ends_ = now_ + 0.3;
    ++loads;
    EXPECT_GT(room(), 0);
  }

  Bytes room() const {
    std::vector<int> resident;
    for (int model = 0; model < 4; ++model) {
      if (residency_.is_resident(model)) resident.push_back(model);
    }
    return sizes_.room_beside(resident);
  }

  void advance(Request& request) {
    longest_wait = std::max(longest_wait, now_ - request.arrival);
    if (!residency_.try_admit(request.ticket, now_) || !residency_.is_ready(request.ticket)) return;
    request.has_claimed = request.has_claimed || residency_.try_claim(request.ticket, request.claim, now_);
    if (!request.has_claimed) return;
    if (request.size > room()) {
      ++stalls;
      return;
    }
    ++request.size;
    if (request.size <= request.length) return;
    residency_.close(request.ticket, now_);
    ++served;
  }

  std::minstd_rand random_;
  bool with_pinned_;
  FlatSizes sizes_{{15, 35, 40, 60}};
  Residency residency_{sizes_, std::nullopt};
  std::deque<Request> requests_;
  std::optional<int> loading_;
  double load_ends_ = 0;
  double now_ = 0;
};

TEST(ResidencySimulation, NobodyStarvesAndEachLoadServesSeveral) {
  for (const unsigned seed : {1U, 2U, 3U, 4U}) {
    Clients clients(seed, /*with_pinned=*/seed % 2 == 0);
    for (int tick = 0; tick < 5000; ++tick) clients.tick();
    std::cout << clients.served << " served, " << clients.loads << " loads, " << clients.stalls << " stalls, "
              << clients.longest_wait << " s at most\n";
    EXPECT_GT(clients.served, 3 * clients.loads);
    EXPECT_GT(clients.stalls, 0);
    EXPECT_LT(clients.longest_wait, 15);
  }
}

}  // namespace
}  // namespace quire::runtime
