#include "text/schema/rules.h"

#include <algorithm>
#include <set>

#include "base/error.h"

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
    for (std::uint32_t i = 0; i < list->min_size && i <= list->first_items.size(); ++i) needs(list->item(i));
    if (list->key && list->min_size > 0) needs(*list->key);
  } else if (const auto* record = rule.as<RecordRule>()) {
    for (const auto& property : record->properties) {
      if (property.required) needs(property.value);
    }
  } else {
    return values_left(rule, {}) > 0 ? 0 : kNoValue;
  }
  return std::min(deepest + 1, kNoValue);
}

void check_distinct(const Rules& rules, const ListRule& list) {
  const std::vector<RuleId>& leaves = rules[list.key.value_or(list.items)].leaves;
  const char* keyword = list.key ? "minProperties" : "uniqueItems";
  const Rule* rule = leaves.size() == 1 && list.first_items.empty() ? &rules[leaves[0]] : nullptr;
  const auto* string = rule != nullptr ? rule->as<StringRule>() : nullptr;
  const bool is_free_string = string != nullptr && !string->pattern && string->max_length == kUnlimited;
  if (!is_free_string &&
      (rule == nullptr || (rule->as<LiteralRule>() == nullptr && rule->as<NumberRule>() == nullptr))) {
    reject("'{}' is supported only over an enum, numbers, or strings with no pattern, format or maxLength", keyword);
  }
  if (values_left(*rule, {}) < list.min_size) reject("'{}' needs more different values than there are", keyword);
}

// Proves, where it can, that nothing written under one rule is valid under another.
class Exclusion {
 public:
  Exclusion(const Rules& rules, Allowance& allowance) : rules_(rules), allowance_(allowance) {}

  bool holds(RuleId written, RuleId other, int depth = 0) const {
    constexpr int kDeepestProof = 4;
    for (const RuleId a : rules_[written].leaves) {
      for (const RuleId b : rules_[other].leaves) {
        allowance_.spend(1);
        if (depth > kDeepestProof || !between_leaves(rules_[a], rules_[b], depth)) return false;
      }
    }
    return true;
  }

 private:
  // A JSON type, named by the byte that its values start with.
  static char type_of(std::string_view text) {
    return text[0] == '-' || (text[0] >= '0' && text[0] <= '9') ? '0' : text[0];
  }
  static char type_of(const Rule& rule) {
    if (const auto* list = rule.as<ListRule>()) return list->key ? '{' : '[';
    return rule.as<RecordRule>() != nullptr ? '{' : rule.as<StringRule>() != nullptr ? '"' : '0';
  }

  bool between_leaves(const Rule& a, const Rule& b, int depth) const {
    if (const auto* literals = a.as<LiteralRule>()) {
      allowance_.spend(literals->texts.size());
      const auto* others = b.as<LiteralRule>();
      return std::ranges::none_of(literals->texts, [&](const std::string& text) {
        return others != nullptr ? std::ranges::binary_search(others->texts, text) : type_of(text) == type_of(b);
      });
    }
    if (b.as<LiteralRule>() != nullptr) return between_leaves(b, a, depth);
    if (type_of(a) != type_of(b)) return true;
    if (const auto* x = a.as<NumberRule>(), *y = b.as<NumberRule>(); x != nullptr && y != nullptr) {
      return x->count(y->low, y->high, {}) == 0;
    }
    const auto* written = a.as<RecordRule>();
    const auto* other = b.as<RecordRule>();
    if (written == nullptr || other == nullptr) return false;
    return std::ranges::any_of(other->properties, [&](const RecordRule::Property& wanted) {
      allowance_.spend(written->properties.size());
      const auto given = std::ranges::find(written->properties, wanted.key, &RecordRule::Property::key);
      if (given == written->properties.end()) return wanted.required;
      return (given->required || wanted.required) && holds(given->value, wanted.value, depth + 1);
    });
  }

  const Rules& rules_;
  Allowance& allowance_;
};

void check_exclusive(const Rules& rules, const ChoiceRule& choice, Allowance& allowance) {
  const Exclusion exclusion(rules, allowance);
  for (std::size_t a = 0; a < choice.options.size(); ++a) {
    allowance.spend(choice.options.size());
    for (std::size_t b = 0; b < choice.options.size(); ++b) {
      if (a != b && !exclusion.holds(choice.options[a], choice.options[b])) {
        reject("'oneOf' is supported only where types or constants tell its options apart: use 'anyOf'");
      }
    }
  }
}

}  // namespace

std::uint32_t values_left(const Rule& rule, Taken taken) {
  if (const auto* literals = rule.as<LiteralRule>()) return literals->texts.size() - taken.size();
  if (const auto* number = rule.as<NumberRule>()) {
    return static_cast<std::uint32_t>(std::min<Fixed>(number->count(number->low, number->high, taken), kUnlimited));
  }
  const auto* string = rule.as<StringRule>();
  if (string == nullptr) return kUnlimited;
  const std::uint32_t shortest = string->pattern ? string->pattern->distance(0) : string->min_length;
  return shortest != Pattern::kNever && shortest <= string->max_length ? kUnlimited : 0;
}

void link_rules(Rules& rules, Allowance& allowance) {
  for (RuleId id = 0; id < rules.size(); ++id) {
    rules[id].leaves = leaves_of(rules, id, allowance);
    allowance.keep(sizeof(RuleId) * rules[id].leaves.capacity());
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
  if (rules[0].nesting > kMaxNesting) {
    reject(
        "no value that quire can write satisfies it: its bounds, lengths or patterns contradict each other, or it "
        "needs more than {} levels of nesting",
        kMaxNesting);
  }
  for (const Rule& rule : rules) {
    if (const auto* list = rule.as<ListRule>(); list != nullptr && list->distinct) check_distinct(rules, *list);
    if (const auto* choice = rule.as<ChoiceRule>(); choice != nullptr && choice->exclusive) {
      check_exclusive(rules, *choice, allowance);
    }
  }
}

}  // namespace quire::text::schema
