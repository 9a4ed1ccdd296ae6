#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/grammar/schema/scalars.h"

namespace quire::text::schema {

using RuleId = std::uint32_t;

// How deep the arrays and objects of a reply may nest.
inline constexpr std::uint32_t kMaxNesting = 64;

struct ChoiceRule {
  std::vector<RuleId> options;  // none: no value fits
};

// An array, or with `members` an object whose keys are not known beforehand.
struct ListRule {
  struct Member {
    RuleId key;
    RuleId value;
  };

  bool is_object() const { return !members.empty(); }
  RuleId item(std::uint32_t position) const { return position < first_items.size() ? first_items[position] : items; }

  std::vector<RuleId> first_items;
  RuleId items = 0;
  std::vector<Member> members;  // the kinds of entry that an object may have
  std::uint32_t min_size = 0;
  std::uint32_t max_size = kUnlimited;
  bool distinct = false;                           // of the keys if there are any, else of the items
  RuleId distinct_scalar = 0;                      // the rule of the scalars that are kept different
  std::optional<std::uint32_t> distinct_property;  // where the items are records: the property that holds that scalar
};

// An object of known properties, which come in the schema's order.
struct RecordRule {
  struct Property {
    std::string key;  // as JSON, with its quotes
    RuleId value;
    bool required;
    // The optional properties that must be there if this one is, directly or through others.
    std::vector<std::uint32_t> needs;
    bool is_needed = false;
  };

  std::vector<Property> properties;
  std::uint32_t min_size = 0;           // 0 if the required properties are enough
  std::uint32_t max_size = kUnlimited;  // if there is a limit, no property has needs
};

struct Rule {
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&form);
  }

  std::variant<ChoiceRule, LiteralRule, NumberRule, StringRule, ListRule, RecordRule> form;
  std::vector<RuleId> leaves;               // the rules other than choices that it stands for
  std::uint32_t nesting = kMaxNesting + 1;  // of its shallowest value; above the limit if it has none
};

// Rule 0 is the whole text.
using Rules = std::vector<Rule>;

Rules compile_schema(const nlohmann::ordered_json& schema, Allowance& allowance);

// Fills in `leaves` and `nesting`.
void link_rules(Rules& rules, Allowance& allowance);

// Of linked rules: narrows each list of distinct entries to those that the matcher can keep different. True if that
// left out some, and then the rules have to be linked again.
bool narrow_distinct_lists(Rules& rules, Allowance& allowance);

// How many different values a scalar's rule still allows, counting no further than `enough`.
std::uint32_t values_left(const Rule& rule, Taken taken, std::uint32_t enough = 1);

}  // namespace quire::text::schema
