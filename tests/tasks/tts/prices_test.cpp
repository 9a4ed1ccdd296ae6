#include "tasks/tts/prices.h"

#include <gtest/gtest.h>

namespace quire::tasks {
namespace {

TEST(Prices, AreReadWithTheirUnitLast) {
  EXPECT_EQ(with_prices_in_words("$1,200, £1 or €3.05."), "1,200 dollars, 1 pound or 3 euros 5 cents.");
  EXPECT_EQ(with_prices_in_words("US$2.5 Million, -$0.99"), "US 2.5 Million dollars, -99 cents");
  EXPECT_EQ(with_prices_in_words("$HOME, $5k, $1,23, $5-10"), "$HOME, $5k, $1,23, $5-10");
}

TEST(Prices, HaveASingularUnitBeforeANoun) {
  EXPECT_EQ(with_prices_in_words("A $5 bill and the £20 note"), "A 5 dollar bill and the 20 pound note");
  EXPECT_EQ(with_prices_in_words("an $8 million deal"), "an 8 million dollar deal");
  EXPECT_EQ(with_prices_in_words("my $9.99 in-app purchase"), "my 9 dollar 99 cent in-app purchase");
  EXPECT_EQ(with_prices_in_words("a €10-a-month plan"), "a 10 euro-a-month plan");
  EXPECT_EQ(with_prices_in_words("The $5 is yours."), "The 5 dollars is yours.");
  EXPECT_EQ(with_prices_in_words("Keep the $5."), "Keep the 5 dollars.");
  EXPECT_EQ(with_prices_in_words("I gave Anna $5 today."), "I gave Anna 5 dollars today.");
}

}  // namespace
}  // namespace quire::tasks
