#include "server/responses/store.h"

#include <gtest/gtest.h>

namespace quire::server::responses {
namespace {

class StoredResponses : public testing::Test {
 protected:
  static constexpr Bytes kTextBytes = 10'000;
  static constexpr Bytes kShare = 100 * kTextBytes;

  // One item for each letter. The last is the output, whose id is "item" and the letters.
  static FinishedResponse response_of(const std::string& letters) {
    FinishedResponse response{.id = letters, .body = "{}", .output_ids = {"item" + letters}};
    for (const char letter : letters) response.history.push_back({.text = std::string(kTextBytes, letter)});
    return response;
  }

  bool keep(const std::string& letters, Bytes share = kShare, int tenant = 0) {
    return store_.keep(tenant, response_of(letters), share, ledger_);
  }

  std::string letters_of(const std::string& id, int tenant = 0) const {
    std::string letters;
    for (const HistoryItem& item : store_.history(tenant, id, reserve_).value_or(std::vector<HistoryItem>())) {
      letters += item.text.front();
    }
    return letters;
  }

  Bytes used() const { return ledger_->used(Account::clients); }

  const std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  const Reserver reserve_ = [](Bytes) {};
  ResponseStore store_;
};

TEST_F(StoredResponses, AConversationIsHeldOnce) {
  std::string letters;
  for (char letter = 'a'; letter <= 'z'; ++letter) ASSERT_TRUE(keep(letters += letter));
  EXPECT_GT(used(), 26 * kTextBytes);
  EXPECT_LT(used(), 30 * kTextBytes);
  EXPECT_EQ(letters_of("abc"), "abc");
}

TEST_F(StoredResponses, ErasingOneLeavesTheOthersWholeAndErasingAllFreesAll) {
  for (const char* letters : {"ab", "abcd", "abxy", "aa"}) keep(letters);
  EXPECT_TRUE(store_.erase(0, "ab"));
  EXPECT_FALSE(store_.erase(0, "ab"));
  EXPECT_FALSE(store_.output_item(0, "itemab", reserve_));
  EXPECT_TRUE(store_.erase(0, "abcd"));
  EXPECT_EQ(letters_of("abxy"), "abxy");
  EXPECT_EQ(store_.output_item(0, "itemabxy", reserve_).value().text.front(), 'y');
  store_.erase(0, "abxy");
  store_.erase(0, "aa");
  EXPECT_EQ(used(), 0);
}

TEST_F(StoredResponses, TheOldestGoesFirstUnlessItWasReferredTo) {
  constexpr Bytes kRoomForThree = 4 * kTextBytes;
  for (const char* letters : {"a", "b", "c"}) keep(letters, kRoomForThree);
  FinishedResponse referring = response_of("d");
  referring.referenced = {"itema"};
  store_.keep(0, std::move(referring), kRoomForThree, ledger_);
  EXPECT_EQ(letters_of("a") + letters_of("b") + letters_of("c") + letters_of("d"), "acd");
  EXPECT_FALSE(keep("large", kRoomForThree));
  EXPECT_EQ(letters_of("c"), "c");
  EXPECT_LE(used(), kRoomForThree);
}

TEST_F(StoredResponses, ATenantNeitherSeesNorEvictsAnothers) {
  ledger_->set_capacity(Account::clients, 4 * kTextBytes);
  ASSERT_TRUE(keep("ab"));
  EXPECT_FALSE(keep("xy", kShare, 1));
  EXPECT_EQ(letters_of("ab", 1), "");
  EXPECT_FALSE(store_.body(1, "ab", reserve_));
  EXPECT_FALSE(store_.output_item(1, "itemab", reserve_));
  EXPECT_FALSE(store_.erase(1, "ab"));
  EXPECT_EQ(letters_of("ab"), "ab");
}

}  // namespace
}  // namespace quire::server::responses
