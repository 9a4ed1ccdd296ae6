#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/schema/scalars.h"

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
  std::uint32_t min = 0;
  std::uint32_t max = kUnlimited;
};
SizeLimits size_limits(const Conjunction& schemas, const char* min_name, const char* max_name);

// The types that all allow, with "integer" only where "number" is not allowed.
std::vector<std::string_view> allowed_types(const Conjunction& schemas);

NumberRule number_rule(const Conjunction& schemas, bool integer);

// The regular expressions of "pattern" and "format".
std::vector<std::string> string_expressions(const Conjunction& schemas);

// Refuses the keywords that constrain a value and that we cannot honour. Unknown ones are annotations.
void check_keywords(const Json& schema);

// Follows "#" and a JSON pointer.
const Json& resolve_reference(const Json& root, const std::string& reference);

}  // namespace quire::text::schema
