#include "text/schema/keywords.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/percent_decode.h"

namespace quire::text::schema {
namespace {

constexpr std::string_view kTypes[] = {"object", "array", "string", "number", "integer", "boolean", "null"};

// With no "type", these keywords tell which one the author had in mind.
constexpr std::pair<const char*, std::string_view> kTypeHints[] = {
    {"properties", "object"}, {"required", "object"},   {"additionalProperties", "object"},
    {"items", "array"},       {"prefixItems", "array"}, {"pattern", "string"},
};

bool names_type(const Json& names, std::string_view type) {
  bool found = false;
  for (const Json& name : names) {  // a string iterates over itself
    if (!name.is_string() || std::ranges::count(kTypes, name.get_ref<const std::string&>()) == 0) {
      reject("the 'type' {} is unknown", name.dump());
    }
    found = found || name == type || (name == "number" && type == "integer");
  }
  return found;
}

Conjunction numbers_of(const Conjunction& schemas, const char* name) {
  Conjunction values = keyword_values(schemas, name);
  for (const Json* value : values) {
    if (!value->is_number()) reject("'{}' must be a number, not {}", name, value->type_name());
  }
  return values;
}

// On a union, Pydantic leaves a bound under its own name for it.
Conjunction bounds_of(const Conjunction& schemas, const char* name, const char* pydantic_name) {
  Conjunction bounds = numbers_of(schemas, name);
  for (const Json* bound : keyword_values(schemas, pydantic_name)) {
    if (bound->is_number()) bounds.push_back(bound);
  }
  return bounds;
}

// The nearest allowed number. A reader parses fractions as doubles, so they must stay a whole double inside.
Fixed inner_bound(const Json& bound, bool is_lower, bool exclusive, bool integer) {
  const Fixed exact = to_fixed(bound.dump(), is_lower);
  if (!exclusive) return exact;
  if (integer) return to_fixed(bound.dump(), !is_lower) + (is_lower ? 1 : -1);
  const double inside = std::nextafter(bound.get<double>(), is_lower ? INFINITY : -INFINITY);
  return std::isfinite(inside) ? to_fixed(Json(inside).dump(), is_lower) : exact;
}

Fixed common_multiple(Fixed a, Fixed b) {
  Fixed divisor = a;
  for (Fixed rest = b; rest != 0;) divisor = std::exchange(rest, divisor % rest);
  if (a / divisor > kLargestNumber / b) reject("'multipleOf' is too large");
  return a / divisor * b;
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
  for (const Json* value : numbers_of(schemas, min_name)) limits.min = std::max(limits.min, size(value, min_name));
  for (const Json* value : numbers_of(schemas, max_name)) limits.max = std::min(limits.max, size(value, max_name));
  return limits;
}

std::vector<std::string_view> allowed_types(const Conjunction& schemas) {
  const Conjunction stated = keyword_values(schemas, "type");
  for (const auto& [keyword, type] : kTypeHints) {
    if (stated.empty() && !keyword_values(schemas, keyword).empty()) return {type};
  }
  std::vector<std::string_view> types;
  for (const std::string_view type : kTypes) {
    if (type == "integer" && !types.empty() && types.back() == "number") continue;
    if (std::ranges::all_of(stated, [&](const Json* names) { return names_type(*names, type); })) types.push_back(type);
  }
  return types;
}

NumberRule number_rule(const Conjunction& schemas, bool integer) {
  NumberRule rule{.step = integer ? kOne : 1};
  for (const bool exclusive : {false, true}) {
    for (const Json* bound : bounds_of(schemas, exclusive ? "exclusiveMinimum" : "minimum", exclusive ? "gt" : "ge")) {
      rule.low = std::max(rule.low, inner_bound(*bound, /*is_lower=*/true, exclusive, integer));
    }
    for (const Json* bound : bounds_of(schemas, exclusive ? "exclusiveMaximum" : "maximum", exclusive ? "lt" : "le")) {
      rule.high = std::min(rule.high, inner_bound(*bound, /*is_lower=*/false, exclusive, integer));
    }
  }
  for (const Json* multiple : numbers_of(schemas, "multipleOf")) {
    const Fixed step = to_fixed(multiple->dump(), false);
    if (step <= 0 || step != to_fixed(multiple->dump(), true)) {
      reject("'multipleOf' must be positive, with at most {} decimals", kFractionDigits);
    }
    rule.step = common_multiple(rule.step, step);
  }
  return rule;
}

std::vector<std::string> string_expressions(const Conjunction& schemas) {
  std::vector<std::string> expressions;
  for (const Json* pattern : keyword_values(schemas, "pattern", Json::value_t::string)) {
    expressions.push_back(pattern->get<std::string>());
  }
  for (const Json* format : keyword_values(schemas, "format", Json::value_t::string)) {
    expressions.push_back(format_expression(format->get_ref<const std::string&>()));
  }
  std::erase(expressions, "");
  return expressions;
}

void check_keywords(const Json& schema) {
  if (!schema.is_object()) reject("a schema must be an object or a boolean, not {}", schema.type_name());
  for (const char* name :
       {"not", "if", "contains", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedItems",
        "unevaluatedProperties", "contentSchema", "$dynamicRef", "$recursiveRef"}) {
    if (keyword_of(schema, name) != nullptr) reject("the keyword '{}' is not supported", name);
  }
}

const Json& resolve_reference(const Json& root, const std::string& reference) {
  if (!reference.starts_with('#')) reject("the '$ref' {} leads outside the schema", reference);
  try {
    return root.at(Json::json_pointer(percent_decode(reference.substr(1))));
  } catch (const Json::exception&) {
    reject("the '$ref' {} leads nowhere", reference);
  }
}

}  // namespace quire::text::schema
