#include "text/grammar/schema/rules.h"

#include <algorithm>
#include <set>

namespace quire::text::schema {
namespace {

constexpr std::uint32_t kNoValue = kMaxNesting + 1;

std::vector<RuleId> leaves_of(const Rules& rules, RuleId root, Allowance& allowance) {
  std::vector<RuleId> leaves;
  std::set<RuleId> visited;
  for (std::vector<RuleId> pending{root}; !pending.empty();) {
    const RuleId id = pending.back();
    pending.pop_back();
    allowance.spend(1);
    if (!visited.insert(id).second) continue;
    if (const auto* choice = rules[id].as<ChoiceRule>()) {
      pending.insert(pending.end(), choice->options.rbegin(), choice->options.rend());
    } else {
      leaves.push_back(id);
    }
  }
  return leaves;
}

// Like the matcher, this relies only on properties that need no others.
std::uint32_t nesting_of_enough_properties(const Rules& rules, const RecordRule& record, Allowance& allowance) {
  allowance.spend(record.properties.size());
  std::vector<std::uint32_t> nestings;
  for (const auto& property : record.properties) {
    if (property.needs.empty()) nestings.push_back(property.required ? 0 : rules[property.value].nesting);
  }
  std::ranges::sort(nestings);
  return record.min_size <= nestings.size() ? nestings[record.min_size - 1] : kNoValue;
}

// From what is known so far of the other rules.
std::uint32_t nesting_of(const Rules& rules, const Rule& rule, Allowance& allowance) {
  std::uint32_t deepest = 0;
  const auto needs = [&](RuleId id) {
    allowance.spend(1);
    deepest = std::max(deepest, rules[id].nesting);
  };
  if (rule.as<ChoiceRule>() != nullptr) {
    allowance.spend(rule.leaves.size());
    std::uint32_t least = kNoValue;
    for (const RuleId leaf : rule.leaves) least = std::min(least, rules[leaf].nesting);
    return least;
  }
  if (const auto* list = rule.as<ListRule>()) {
    if (list->min_size > list->max_size) return kNoValue;
    if (list->is_object() && list->min_size > 0) {
      allowance.spend(list->members.size());
      deepest = kNoValue;
      for (const auto& [key, value] : list->members) {
        deepest = std::min(deepest, std::max(rules[key].nesting, rules[value].nesting));
      }
    } else {
      for (std::uint32_t i = 0; i < list->min_size && i <= list->first_items.size(); ++i) needs(list->item(i));
    }
  } else if (const auto* record = rule.as<RecordRule>()) {
    for (const auto& property : record->properties) {
      if (property.required) needs(property.value);
    }
    if (record->min_size > 0) deepest = std::max(deepest, nesting_of_enough_properties(rules, *record, allowance));
  } else {
    return values_left(rule, {}) > 0 ? 0 : kNoValue;
  }
  return std::min(deepest + 1, kNoValue);
}

}  // namespace

std::uint32_t values_left(const Rule& rule, Taken taken, std::uint32_t enough) {
  if (const auto* string = rule.as<StringRule>()) return string->count(taken, enough);
  Fixed count = 0;
  if (const auto* literals = rule.as<LiteralRule>()) count = literals->texts.size() - taken.size();
  if (const auto* number = rule.as<NumberRule>()) count = number->count(number->low, number->high, taken);
  return static_cast<std::uint32_t>(std::min<Fixed>(count, enough));
}

void link_rules(Rules& rules, Allowance& allowance) {
  for (RuleId id = 0; id < rules.size(); ++id) {
    const std::size_t before = rules[id].leaves.capacity();
    rules[id].leaves = leaves_of(rules, id, allowance);
    rules[id].nesting = kNoValue;
    allowance.keep(sizeof(RuleId) * (std::max(before, rules[id].leaves.capacity()) - before));
  }
  // Rules mostly refer to later ones, so going backwards settles them in a few rounds.
  for (bool changed = true; changed;) {
    changed = false;
    for (auto rule = rules.rbegin(); rule != rules.rend(); ++rule) {
      const std::uint32_t nesting = nesting_of(rules, *rule, allowance);
      changed = changed || nesting != rule->nesting;
      rule->nesting = nesting;
    }
  }
}

}  // namespace quire::text::schema
