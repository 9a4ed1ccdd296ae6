#include "text/grammar/schema/keywords.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "text/grammar/schema/embedded.h"

namespace quire::text::schema {
namespace {

constexpr std::pair<std::string_view, Types> kTypeNames[] = {
    {"object", kObjects},   {"array", kArrays},     {"string", kStrings}, {"number", kNumbers},
    {"integer", kIntegers}, {"boolean", kBooleans}, {"null", kNulls},     {"any", kAllTypes},
};

constexpr std::pair<const char*, Types> kTypeHints[] = {
    {"properties", kObjects}, {"required", kObjects},   {"additionalProperties", kObjects},
    {"items", kArrays},       {"prefixItems", kArrays}, {"pattern", kStrings},
};

Types type_named(const Json& name) {
  for (const auto& [known, types] : kTypeNames) {
    if (name.is_string() && name.get_ref<const std::string&>() == known) return types;
  }
  reject("the 'type' {} is unknown", name.dump());
}

}  // namespace

const Json* keyword_of(const Json& schema, const char* name, std::optional<Json::value_t> expected) {
  const auto found = schema.find(name);
  if (found == schema.end() || (found->is_null() && std::string_view(name) != "const")) return nullptr;
  if (expected && found->type() != *expected) {
    reject("'{}' must be of type {}, not {}", name, Json(*expected).type_name(), found->type_name());
  }
  return &*found;
}

Conjunction keyword_values(const Conjunction& schemas, const char* name, std::optional<Json::value_t> expected) {
  Conjunction values;
  for (const Json* schema : schemas) {
    if (const Json* value = keyword_of(*schema, name, expected)) values.push_back(value);
  }
  return values;
}

SizeLimits size_limits(const Conjunction& schemas, const char* min_name, const char* max_name) {
  const auto size = [](const Json* value, const char* name) {
    const double amount = value->get<double>();
    if (amount < 0 || amount != std::floor(amount)) reject("'{}' must be a whole number from 0", name);
    return static_cast<std::uint32_t>(std::min<double>(amount, kUnlimited));
  };
  SizeLimits limits;
  for (const Json* schema : schemas) {
    if (const Json* value = number_of(*schema, min_name)) limits.min = std::max(limits.min, size(value, min_name));
    if (const Json* value = number_of(*schema, max_name)) limits.max = std::min(limits.max, size(value, max_name));
  }
  return limits;
}

Types type_of(const Json& value) {
  if (value.is_number()) return value.get<double>() == std::floor(value.get<double>()) ? kIntegers : kFractions;
  if (value.is_structured()) return value.is_object() ? kObjects : kArrays;
  if (value.is_string()) return kStrings;
  return value.is_null() ? kNulls : kBooleans;
}

Types stated_types(const Json& schema) {
  if (schema.is_boolean()) return schema.get<bool>() ? kAllTypes : 0;
  if (!schema.is_object()) reject("a schema must be an object or a boolean, not {}", schema.type_name());
  const Json* names = keyword_of(schema, "type");
  if (names == nullptr) return kAllTypes;
  Types types = 0;
  for (const Json& name : *names) types |= type_named(name);  // a string iterates over itself
  return types;
}

Types hinted_types(const Conjunction& schemas) {
  if (!keyword_values(schemas, "type").empty()) return kAllTypes;
  for (const auto& [keyword, type] : kTypeHints) {
    const Conjunction values = keyword_values(schemas, keyword);
    // Draft 3 marks a property of any type as required with a boolean.
    const bool is_required = std::string_view(keyword) == "required";
    if (is_required ? std::ranges::any_of(values, &Json::is_array) : !values.empty()) return type;
  }
  return kAllTypes;
}

bool constrains(const Json& schema, std::string_view ignored) {
  static const std::set<std::string_view> constraints{"$dynamicRef",
                                                      "$recursiveRef",
                                                      "$ref",
                                                      "additionalProperties",
                                                      "allOf",
                                                      "anyOf",
                                                      "const",
                                                      "contains",
                                                      "contentSchema",
                                                      "dependencies",
                                                      "dependentRequired",
                                                      "dependentSchemas",
                                                      "disallow",
                                                      "discriminator",
                                                      "divisibleBy",
                                                      "enum",
                                                      "exclusiveMaximum",
                                                      "exclusiveMinimum",
                                                      "extends",
                                                      "format",
                                                      "ge",
                                                      "gt",
                                                      "if",
                                                      "items",
                                                      "le",
                                                      "lt",
                                                      "maxItems",
                                                      "maxLength",
                                                      "maxProperties",
                                                      "maximum",
                                                      "minItems",
                                                      "minLength",
                                                      "minProperties",
                                                      "minimum",
                                                      "multipleOf",
                                                      "not",
                                                      "oneOf",
                                                      "pattern",
                                                      "patternProperties",
                                                      "prefixItems",
                                                      "properties",
                                                      "propertyNames",
                                                      "required",
                                                      "type",
                                                      "unevaluatedItems",
                                                      "unevaluatedProperties",
                                                      "uniqueItems",
                                                      kEmbeddedKeyword};
  if (!schema.is_object()) return schema != true;
  for (auto keyword = schema.begin(); keyword != schema.end(); ++keyword) {
    if (keyword.key() != ignored && constraints.contains(keyword.key())) return true;
  }
  return false;
}

Conjunction listed_values(const Json& schema, const char* keyword) {
  if (std::string_view(keyword) == "const") return {keyword_of(schema, keyword)};
  Conjunction values;
  for (const Json& value : *keyword_of(schema, keyword, Json::value_t::array)) values.push_back(&value);
  return values;
}

std::string canonical_text(const Json& value) {
  if (value.is_number_float() && type_of(value) == kIntegers) return fmt::format("{:.0f}", value.get<double>() + 0.0);
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (auto part = value.begin(); part != value.end(); ++part) {
    parts.push_back((value.is_object() ? Json(part.key()).dump() : "") + canonical_text(*part));
  }
  if (value.is_object()) std::ranges::sort(parts);
  std::string text = value.is_object() ? "{" : "[";
  for (const std::string& part : parts) text += part + ",";
  return text + "]";
}

const Json* number_of(const Json& schema, const char* name) {
  const Json* value = keyword_of(schema, name);
  if (value != nullptr && !value->is_number()) reject("'{}' must be a number, not {}", name, value->type_name());
  return value;
}

// A reader parses fractions as doubles, so they must stay a whole double inside.
Fixed inner_bound(const Json& bound, bool is_lower, bool exclusive, bool integer) {
  const Fixed exact = to_fixed(bound.dump(), is_lower);
  if (!exclusive) return exact;
  if (integer) return to_fixed(bound.dump(), !is_lower) + (is_lower ? 1 : -1);
  const double inside = std::nextafter(bound.get<double>(), is_lower ? INFINITY : -INFINITY);
  return std::isfinite(inside) ? to_fixed(Json(inside).dump(), is_lower) : exact;
}

Fixed step_of(const Json& multiple) {
  const Fixed step = to_fixed(multiple.dump(), false);
  if (step <= 0 || step != to_fixed(multiple.dump(), true)) {
    reject("'multipleOf' must be positive, with at most {} decimals", kFractionDigits);
  }
  return step;
}

}  // namespace quire::text::schema
