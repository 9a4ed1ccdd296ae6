#include "execution/config.h"

#include <gtest/gtest.h>

#include "execution/inline_config.h"
#include "support/errors.h"

namespace quire::execution {
namespace {

TEST(Config, TheFirstAliasHoldingAnUnsignedIntegerWins) {
  EXPECT_EQ(inline_config(R"({"n_layer": 3, "num_hidden_layers": 2})").find(Field::layers), 2);
  EXPECT_EQ(inline_config(R"({"num_hidden_layers": null, "n_layers": -1, "num_layers": "7", "n_layer": 3})")
                .find(Field::layers),
            3);
  EXPECT_EQ(inline_config(R"({"n_layer": 1.5})").find(Field::layers), std::nullopt);
}

TEST(Config, OnlyABooleanTrueMultiQueryMeansOneKvHead) {
  EXPECT_EQ(inline_config(R"({"multi_query": true})").find(Field::kv_heads), 1);
  EXPECT_EQ(inline_config(R"({"multi_query": true, "num_kv_heads": 4})").find(Field::kv_heads), 4);
  for (const char* text : {R"({"multi_query": false})", R"({"multi_query": 1})", R"({"multi_query": "true"})", "{}"}) {
    EXPECT_EQ(inline_config(text).find(Field::kv_heads), std::nullopt) << text;
  }
}

TEST(Config, AValueOfAnotherTypeIsNamed) {
  const Config config = inline_config(R"({"eps": "small", "rope": {"factor": true}, "big": 18446744073709551615})");
  EXPECT_ERROR(config.number("eps"), "config.json: eps must be a number, not \"small\"");
  EXPECT_ERROR(config.child("rope").value().number("factor"), "config.json (rope): factor must be a number");
  EXPECT_ERROR(config.integer("big"), "big must be an integer");
  EXPECT_ERROR(config.integers("eps"), "eps must be an integer or a list");
}

TEST(Config, FlattensListsOfIntegers) {
  const Config config = inline_config(R"({"one": 2, "many": [[1, 2], 3], "none": null})");
  EXPECT_THAT(config.integers("one"), ::testing::ElementsAre(2));
  EXPECT_THAT(config.integers("many"), ::testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(config.integers("none"), ::testing::IsEmpty());
}

}  // namespace
}  // namespace quire::execution
