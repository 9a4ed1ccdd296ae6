// The matcher keeps the entries of a list different by remembering one scalar of each: the item itself, its key, or
// one of its properties.
#include <algorithm>
#include <optional>
#include <utility>

#include "text/grammar/schema/rules.h"

namespace quire::text::schema {
namespace {

// The search for strings that are not taken recurses once for each character that it spells.
constexpr std::uint32_t kMostSpelledCharacters = 4096;
// A scalar with this many values tells entries apart as well as any other.
constexpr std::uint32_t kPlentyOfValues = 32;

class DistinctLists {
 public:
  DistinctLists(Rules& rules, Allowance& allowance) : rules_(rules), allowance_(allowance) {}

  bool narrow() && {
    for (auto id = static_cast<RuleId>(rules_.size()); id-- > 0;) {
      const auto* list = rules_[id].as<ListRule>();
      if (list != nullptr && list->distinct && rules_[id].nesting <= kMaxNesting) narrow(id, *list);
    }
    return narrowed_;
  }

 private:
  struct Candidate {
    std::uint32_t values = 0;
    RuleId scalar = 0;
    RuleId entry = 0;  // the rule of the item, or of the value beside the key
    std::optional<std::uint32_t> property;
    bool adds_requirement = false;
  };

  std::vector<RuleId> writable_leaves(RuleId id) const {
    std::vector<RuleId> leaves = rules_[id].leaves;
    allowance_.spend(1 + leaves.size());
    std::erase_if(leaves, [&](RuleId leaf) { return rules_[leaf].nesting > kMaxNesting; });
    return leaves;
  }

  std::uint32_t values_of(RuleId leaf, const ListRule& list) const {
    std::uint32_t enough = std::max(list.min_size, kPlentyOfValues);
    if (const auto* string = rules_[leaf].as<StringRule>(); string != nullptr && string->pattern) {
      const std::uint32_t longest = string->pattern->longest_distance();
      enough = std::min(enough, kMostSpelledCharacters / (1 + longest));
      if (enough < 2) return 0;
      allowance_.spend(std::size_t{enough} * (1 + longest));
    }
    return values_left(rules_[leaf], {}, enough);
  }

  std::vector<Candidate> candidates(const ListRule& list) const {
    std::vector<Candidate> found;
    for (const auto& [key, value] : list.members) {
      if (rules_[value].nesting > kMaxNesting) continue;
      for (const RuleId leaf : writable_leaves(key)) found.push_back({values_of(leaf, list), leaf, value});
    }
    if (list.is_object() || !list.first_items.empty()) return found;
    for (const RuleId item : writable_leaves(list.items)) {
      found.push_back({values_of(item, list), item, item});
      const auto* record = rules_[item].as<RecordRule>();
      for (std::uint32_t i = 0; record != nullptr && i < record->properties.size(); ++i) {
        const RecordRule::Property& property = record->properties[i];
        if (!property.required && (!property.needs.empty() || record->max_size != kUnlimited)) continue;
        for (const RuleId leaf : writable_leaves(property.value)) {
          found.push_back({values_of(leaf, list), leaf, item, i, !property.required});
        }
      }
    }
    return found;
  }

  RuleId add(decltype(Rule::form) form) {
    allowance_.keep(3 * sizeof(Rule));
    rules_.push_back({std::move(form)});
    return static_cast<RuleId>(rules_.size() - 1);
  }

  RuleId record_that_holds(const Candidate& candidate, std::uint32_t property) {
    RecordRule record = *rules_[candidate.entry].as<RecordRule>();
    for (const auto& each : record.properties) {
      allowance_.spend(1 + each.needs.size() + each.key.size() / 8);
      allowance_.keep(sizeof(each) + each.key.size() + sizeof(std::uint32_t) * each.needs.size());
    }
    record.properties[property].value = candidate.scalar;
    record.properties[property].required = true;
    return add(std::move(record));
  }

  void narrow(RuleId id, ListRule list) {
    const std::vector<Candidate> all = candidates(list);
    const auto best = std::ranges::max_element(
        all, {}, [](const Candidate& candidate) { return std::pair(candidate.values, !candidate.adds_requirement); });
    const bool is_found = best != all.end() && best->values >= std::max(list.min_size, 1U);
    const bool covers_all = is_found && all.size() == 1 && !best->property;
    ListRule single = list;
    single.distinct = false;
    single.max_size = 1;
    ChoiceRule choice;
    if (!covers_all) choice.options.push_back(add(std::move(single)));
    if (is_found) {
      list.distinct_scalar = best->scalar;
      list.distinct_property = best->property;
      if (list.is_object()) list.members = {{best->scalar, best->entry}};
      list.items = best->property ? record_that_holds(*best, *best->property) : best->entry;
      if (covers_all) {
        rules_[id].form = std::move(list);
        return;
      }
      choice.options.push_back(add(std::move(list)));
    }
    rules_[id].form = std::move(choice);
    narrowed_ = true;
  }

  Rules& rules_;
  Allowance& allowance_;
  bool narrowed_ = false;
};

}  // namespace

bool narrow_distinct_lists(Rules& rules, Allowance& allowance) { return DistinctLists(rules, allowance).narrow(); }

}  // namespace quire::text::schema
