#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/schema/scalars.h"

namespace quire::text::schema {

using RuleId = std::uint32_t;

// How deep the arrays and objects of a reply may nest.
inline constexpr std::uint32_t kMaxNesting = 64;

struct ChoiceRule {
  std::vector<RuleId> options;  // none: no value fits
  bool exclusive = false;       // oneOf
};

// An array, or with `key` an object whose keys are not known beforehand.
struct ListRule {
  RuleId item(std::uint32_t position) const { return position < first_items.size() ? first_items[position] : items; }

  std::vector<RuleId> first_items;
  RuleId items = 0;
  std::optional<RuleId> key;
  std::uint32_t min_size = 0;
  std::uint32_t max_size = kUnlimited;
  bool distinct = false;  // of the keys if there are any, else of the items
};

// An object of known properties, which come in the schema's order.
struct RecordRule {
  struct Property {
    std::string key;  // as JSON, with its quotes
    RuleId value;
    bool required;
  };
  std::vector<Property> properties;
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

// Fills in `leaves` and `nesting`, and refuses what only the whole graph shows cannot be honoured.
void link_rules(Rules& rules, Allowance& allowance);

// How many different values a scalar's rule still allows, up to kUnlimited.
std::uint32_t values_left(const Rule& rule, Taken taken);

}  // namespace quire::text::schema
