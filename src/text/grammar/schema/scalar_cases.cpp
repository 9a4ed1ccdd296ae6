#include "text/grammar/schema/scalar_cases.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/template.h"

namespace quire::text::schema {
namespace {

Fixed common_multiple(Fixed a, Fixed b) {
  const Fixed factor = a / common_divisor(a, b);
  if (factor > kLargestNumber / b) reject("'multipleOf' is too large");
  return factor * b;
}

struct BoundKeywords {
  const char* inclusive;
  const char* exclusive;
  // On a union, Pydantic leaves a bound under its own name for it.
  const char* pydantic_inclusive;
  const char* pydantic_exclusive;
};

void apply_bounds(const Json& schema, bool is_lower, bool integer, NumberRule& rule) {
  const BoundKeywords names = is_lower ? BoundKeywords{"minimum", "exclusiveMinimum", "ge", "gt"}
                                       : BoundKeywords{"maximum", "exclusiveMaximum", "le", "lt"};
  const auto apply = [&](const Json* bound, bool exclusive) {
    if (bound == nullptr || !bound->is_number()) return;
    const Fixed inner = inner_bound(*bound, is_lower, exclusive, integer);
    if (is_lower) rule.low = std::max(rule.low, inner);
    if (!is_lower) rule.high = std::min(rule.high, inner);
  };
  // In draft 4 the exclusive keyword is a boolean that qualifies the inclusive one.
  const Json* flag = keyword_of(schema, names.exclusive);
  const bool is_flag = flag != nullptr && flag->is_boolean();
  apply(number_of(schema, names.inclusive), is_flag && flag->get<bool>());
  if (!is_flag) apply(number_of(schema, names.exclusive), /*exclusive=*/true);
  apply(keyword_of(schema, names.pydantic_inclusive), /*exclusive=*/false);
  apply(keyword_of(schema, names.pydantic_exclusive), /*exclusive=*/true);
}

// The parser has rounded an integer of that size.
bool is_beyond_64_bits(const Json& value) {
  if (value.is_structured()) return std::any_of(value.begin(), value.end(), is_beyond_64_bits);
  return value.is_number_float() && std::abs(value.get<double>()) >= 0x1p63;
}

std::string written_text(const Json& value) {
  return value.is_number() && type_of(value) == kIntegers ? canonical_text(value) : jinja::python_json(value);
}

bool admits_number(const NumberRule& rule, const Json& number) {
  // One with more decimals than a rule counts must lie between two allowed numbers.
  const std::string text = written_text(number);
  const Fixed below = std::min(to_fixed(text, /*round_up=*/false), kLargestNumber);
  const Fixed above = std::min(to_fixed(text, /*round_up=*/true), kLargestNumber);
  return rule.count(below, above, {}) == above - below + 1;
}

StringRule string_rule_with(Context& context, const Case& value, bool any_scheme) {
  const SizeLimits length = size_limits(value.schemas, "minLength", "maxLength").within(value.size);
  // A reader such as Pydantic parses the string's content, which no rule here describes.
  if (!keyword_values(value.schemas, "contentSchema").empty()) {
    context.note_obstacle("'contentSchema'");
    return {nullptr, 1, 0};
  }
  PatternTerms terms{.unmatched = {value.unmatched.begin(), value.unmatched.end()}};
  for (const Json* pattern : keyword_values(value.schemas, "pattern", Json::value_t::string)) {
    terms.matched.push_back(pattern->get<std::string>());
  }
  const bool is_listed = lists_values(value);
  for (const Json* format : keyword_values(value.schemas, "format")) {
    if (format->is_string())
      terms.matched.push_back(format_expression(format->get_ref<const std::string&>(), any_scheme));
  }
  std::erase(terms.matched, "");
  for (const Json* text : value.unequal) {
    if (!is_listed) terms.unequal.push_back(text->get<std::string>());
  }
  if (terms == PatternTerms{} || length.min > length.max) return {nullptr, length.min, length.max};
  for (auto* texts : {&terms.matched, &terms.unmatched, &terms.unequal}) {
    std::ranges::sort(*texts);
    texts->erase(std::unique(texts->begin(), texts->end()), texts->end());
  }
  terms.min_length = length.min;
  return {context.pattern(terms), length.min, length.max};
}

}  // namespace

// A model that is left to choose a URI's scheme makes one up, so it may do so only where HTTP does not fit.
StringRule string_rule(Context& context, const Case& value) {
  if (!lists_values(value)) {
    StringRule rule = string_rule_with(context, value, /*any_scheme=*/false);
    if (rule.count({}, 1) > 0) return rule;
  }
  return string_rule_with(context, value, /*any_scheme=*/true);
}

NumberRule number_rule(const Case& value) {
  const bool integer = value.types == kIntegers;
  NumberRule rule{value.low, value.high, integer ? kOne : 1};
  for (const Json* schema : value.schemas) {
    for (const bool is_lower : {true, false}) apply_bounds(*schema, is_lower, integer, rule);
    if (const Json* multiple = number_of(*schema, "multipleOf"))
      rule.step = common_multiple(rule.step, step_of(*multiple));
  }
  const Fixed avoided = common_divisor(value.no_multiple_of, value.types == kFractions ? kOne : 0);
  if (avoided == 0) return rule;
  // A double keeps 15 digits, so a reader cannot round these to a multiple.
  constexpr Fixed kLargest = power_of_ten(9) * kOne;
  constexpr Fixed kFinest = kOne / power_of_ten(6);
  rule.low = std::max(rule.low, -kLargest);
  rule.high = std::min(rule.high, kLargest);
  rule.step = common_multiple(rule.step, kFinest);
  rule.gap = common_multiple(rule.step, avoided);
  return rule;
}

bool is_literal(const Case& value) {
  if ((value.types & (kBooleans | kNulls)) != 0) return true;
  if (!lists_values(value)) return false;
  if ((value.types & (kObjects | kArrays)) == 0) return true;
  const auto is_used = [&](const char* keyword) { return !keyword_values(value.schemas, keyword).empty(); };
  return value.excluded.empty() &&
         std::ranges::none_of(
             std::initializer_list<const char*>{"properties", "required", "additionalProperties", "patternProperties",
                                                "propertyNames", "minProperties", "maxProperties", "dependencies",
                                                "dependentRequired", "dependentSchemas", "unevaluatedProperties",
                                                "items", "prefixItems", "minItems", "maxItems", "uniqueItems",
                                                "contains", "unevaluatedItems"},
             is_used);
}

std::map<std::string, std::string> literal_texts(Context& context, const Case& value) {
  static const Json constants = Json::array({false, true, nullptr});
  std::vector<Conjunction> lists;
  for (const Json* schema : value.schemas) {
    for (const char* keyword : {"const", "enum"}) {
      if (keyword_of(*schema, keyword) != nullptr) lists.push_back(listed_values(*schema, keyword));
    }
  }
  if (lists.empty()) lists.push_back({&constants[0], &constants[1], &constants[2]});
  // The shortest list gives the candidates.
  std::ranges::stable_sort(lists, {}, [](const Conjunction& list) { return list.size(); });
  const auto text_of = [&](const Json& listed) {
    std::string text = canonical_text(listed);
    context.allowance.spend(2 + text.size() / 8);
    return text;
  };

  const StringRule string = value.types == kStrings ? string_rule(context, value) : StringRule{};
  const NumberRule number = (value.types & kNumbers) != 0 ? number_rule(value) : NumberRule{};
  std::map<std::string, std::string> texts;
  context.allowance.spend(lists[0].size());
  for (const Json* listed : lists[0]) {
    if ((type_of(*listed) & value.types) == 0) continue;
    std::string text = text_of(*listed);
    if (is_beyond_64_bits(*listed)) {
      context.note_obstacle("an 'enum' or 'const' with a number beyond 64 bits");
    } else if (listed->is_string() ? string.admits(listed->get_ref<const std::string&>())
                                   : !listed->is_number() || admits_number(number, *listed)) {
      texts.try_emplace(std::move(text), written_text(*listed));
    }
  }
  for (std::size_t i = 1; i < lists.size() && !texts.empty(); ++i) {
    std::map<std::string, std::string> shared;
    for (const Json* listed : lists[i]) shared.insert(texts.extract(text_of(*listed)));
    texts = std::move(shared);
  }
  for (const Json* other : value.unequal) texts.erase(text_of(*other));
  return texts;
}

}  // namespace quire::text::schema
