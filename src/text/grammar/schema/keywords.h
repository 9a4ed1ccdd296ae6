#pragma once

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/schema/scalars.h"

namespace quire::text::schema {

using Json = nlohmann::ordered_json;

// Schemas that must all hold for one value. They point into the document, so equal lists describe the same rule.
using Conjunction = std::vector<const Json*>;

// Null when absent or null. A value of another type than `expected` is an Error.
const Json* keyword_of(const Json& schema, const char* name, std::optional<Json::value_t> expected = std::nullopt);

// The value of a keyword in each schema that has it.
Conjunction keyword_values(const Conjunction& schemas, const char* name,
                           std::optional<Json::value_t> expected = std::nullopt);

// The tightest of a pair of keywords such as minItems and maxItems.
struct SizeLimits {
  SizeLimits within(const SizeLimits& other) const { return {std::max(min, other.min), std::min(max, other.max)}; }

  std::uint32_t min = 0;
  std::uint32_t max = kUnlimited;
};
SizeLimits size_limits(const Conjunction& schemas, const char* min_name, const char* max_name);

// A set of JSON types, a bit for each. A number is either an integer or a fraction.
using Types = unsigned;
inline constexpr Types kObjects = 1;
inline constexpr Types kArrays = 2;
inline constexpr Types kStrings = 4;
inline constexpr Types kIntegers = 8;
inline constexpr Types kFractions = 16;
inline constexpr Types kBooleans = 32;
inline constexpr Types kNulls = 64;
inline constexpr Types kNumbers = kIntegers | kFractions;
inline constexpr Types kAllTypes = 127;

Types type_of(const Json& value);
// Those that its "type" allows.
Types stated_types(const Json& schema);
// With no "type", the one that the other keywords show the author had in mind.
Types hinted_types(const Conjunction& schemas);

// False if it holds only annotations and unknown keywords, beside a keyword that is `ignored`.
bool constrains(const Json& schema, std::string_view ignored = {});

// The values that an "enum" or a "const" lists.
Conjunction listed_values(const Json& schema, const char* keyword);
// Equal values, and only those, have equal texts.
std::string canonical_text(const Json& value);

// Null when absent. Any other value than a number is an Error.
const Json* number_of(const Json& schema, const char* name);

// The nearest number on the allowed side of a bound.
Fixed inner_bound(const Json& bound, bool is_lower, bool exclusive, bool integer);

// A "multipleOf".
Fixed step_of(const Json& multiple);

template <typename Range, typename Value>
bool includes(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != range.end();
}

}  // namespace quire::text::schema
