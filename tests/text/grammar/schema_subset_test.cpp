// Schemas of which only some valid values are written. tests/e2e/test_schemas.py has a validator confirm the examples.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

#include "base/error.h"
#include "support/errors.h"
#include "text/grammar/schema/embedded.h"
#include "text/grammar/schema/matcher.h"
#include "text/recorded.h"

namespace quire::text::schema {
namespace {

using nlohmann::ordered_json;

Rules rules_of(const ordered_json& schema) {
  Allowance allowance;
  return compile_schema(schema, allowance);
}

bool writes(const Rules& rules, const std::string& text) {
  Readings readings = before_text();
  for (const char byte : text) readings = after_byte(rules, readings, byte);
  return is_whole(rules, readings);
}

TEST(SchemaSubsetTest, KeepsUsefulValuesAndNoInvalidOne) {
  for (const auto& example : testing::recorded("schema_subsets.json")) {
    SCOPED_TRACE(example["name"].dump());
    const Rules rules = rules_of(example["schema"]);
    for (const std::string text : example["written"]) EXPECT_TRUE(writes(rules, text)) << text;
    for (const std::string text : example["invalid"]) EXPECT_FALSE(writes(rules, text)) << text;
  }
}

TEST(SchemaSubsetTest, EveryStartOfAReplyCanGoOn) {
  std::mt19937 random(1);
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  for (const auto& example : testing::recorded("schema_subsets.json")) {
    const Rules rules = rules_of(example["schema"]);
    std::string text;
    for (Readings readings = before_text(); text.size() < 60 && !is_whole(rules, readings);) {
      std::shuffle(bytes.begin(), bytes.end(), random);
      const auto byte =
          std::ranges::find_if(bytes, [&](char next) { return !after_byte(rules, readings, next).empty(); });
      ASSERT_NE(byte, bytes.end()) << example["name"] << " after " << text;
      readings = after_byte(rules, readings, *byte);
      text += *byte;
    }
  }
}

TEST(SchemaSubsetTest, IndependentChoicesAreNarrowedAndEachIsKept) {
  ordered_json schema;
  for (int i = 0; i < 20; ++i) {
    const std::string name = std::to_string(i);
    schema["properties"][name]["type"] = "null";
    schema["allOf"].push_back({{"anyOf", {{{"maxProperties", 30}}, {{"required", {name}}}}}});
  }
  const Rules rules = rules_of(schema);
  EXPECT_TRUE(writes(rules, "{}"));
  EXPECT_TRUE(writes(rules, R"({"0": null, "19": null})"));
}

TEST(SchemaSubsetTest, LargeUnionsKeepEveryOption) {
  ordered_json tagged{{"discriminator", {{"propertyName", "kind"}}}};
  ordered_json keyed;
  for (int i = 0; i < 200; ++i) {
    const std::string name = std::to_string(i);
    tagged["oneOf"][i]["properties"]["kind"]["const"] = i;
    keyed["oneOf"][i]["properties"][name]["type"] = "null";
    keyed["oneOf"][i]["required"].push_back(name);
  }
  EXPECT_TRUE(writes(rules_of(tagged), R"({"kind": 199})"));
  EXPECT_TRUE(writes(rules_of(keyed), R"({"199": null})"));
}

TEST(SchemaSubsetTest, EmbeddedSchemasKeepTheirOwnNames) {
  ordered_json schema;
  for (const char* type : {"null", "boolean"}) {
    auto own = ordered_json::parse(R"({"$id": "urn:same", "$ref": "#it", "$defs": {"x": {"$anchor": "it"}}})");
    own["$defs"]["x"]["type"] = type;
    schema["prefixItems"].push_back(embedded(own));
  }
  EXPECT_TRUE(writes(rules_of(schema), "[null, true]"));
  EXPECT_FALSE(writes(rules_of(schema), "[null, null]"));
}

TEST(SchemaSubsetTest, AnEmbeddedSchemaWithNoValueIsNotLeftOut) {
  ordered_json schema;
  schema["anyOf"] = ordered_json::array({true, embedded(ordered_json::parse(R"({"not": {}})"))});
  EXPECT_ERROR(rules_of(schema), "'not'");
}

TEST(SchemaSubsetTest, RunningOutOfMemoryIsNoReasonToLeaveSomethingOut) {
  const auto schema = ordered_json::parse(R"({"properties": {"a": {"not": {"pattern": "^a{20000}$"}}}})");
  Allowance allowance([](Bytes) { fail(Fault::too_large, "no memory is left"); });
  EXPECT_ERROR(compile_schema(schema, allowance), "no memory is left");
}

}  // namespace
}  // namespace quire::text::schema
