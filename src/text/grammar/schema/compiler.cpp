#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "base/error.h"
#include "text/grammar/schema/array_cases.h"
#include "text/grammar/schema/object_cases.h"
#include "text/grammar/schema/rules.h"
#include "text/grammar/schema/scalar_cases.h"
#include "text/grammar/schema/splitter.h"

namespace quire::text::schema {
namespace {

constexpr std::size_t kMaxSchemaBytes = 256 << 10;
constexpr int kMaxSchemaDepth = 64;
constexpr std::size_t kMaxRules = 20'000;
constexpr std::size_t kMaxKeys = 1000;  // finding a key in an ordered object takes linear time
constexpr Bytes kEntryBytes = 96;       // a map's node or a property, without its text

void check_shape(const Json& value, int depth) {
  if (!value.is_structured()) return;
  if (depth >= kMaxSchemaDepth) reject("it nests deeper than the limit of {} levels", kMaxSchemaDepth);
  if (value.is_object() && value.size() > kMaxKeys) reject("an object in it has more than {} keys", kMaxKeys);
  for (const Json& part : value) check_shape(part, depth + 1);
}

class Compiler {
 public:
  Compiler(const Json& root, Allowance& allowance)
      : root_(root), allowance_(allowance), loan_(allowance), context_(root, allowance), splitter_(context_) {}

  // A queue and not recursion: references may form long chains and cycles.
  Rules run() && {
    std::vector<RuleId> roots{rule_for({{&root_}})};
    for (const Json* root : context_.document.embedded_roots()) roots.push_back(rule_for({{root}}));
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [goal, id] = *pending_.front();
      Form form = compile(goal);
      rules_[id].form = std::move(form);
    }
    link_rules(rules_, allowance_);
    if (narrow_distinct_lists(rules_, allowance_)) {
      context_.note_obstacle("'uniqueItems' or 'minProperties'");
      link_rules(rules_, allowance_);
    }
    for (const RuleId root : roots) {
      if (rules_[root].nesting > kMaxNesting) refuse_as_empty();
    }
    return std::move(rules_);
  }

 private:
  using Form = decltype(Rule::form);

  [[noreturn]] void refuse_as_empty() const {
    const std::vector<std::string>& obstacles = context_.obstacles();
    reject("no value that quire can write satisfies it: its keywords contradict each other, or {}",
           obstacles.empty() ? fmt::format("it needs more than {} levels of nesting", kMaxNesting)
                             : fmt::format("none was found that is sure to meet {}", fmt::join(obstacles, "; ")));
  }

  RuleId add(Form form) {
    if (rules_.size() == kMaxRules) reject("it needs more than the limit of {} rules", kMaxRules);
    allowance_.keep(3 * sizeof(Rule));  // the old and the new array, as it grows
    rules_.push_back({std::move(form)});
    return static_cast<RuleId>(rules_.size() - 1);
  }

  RuleId rule_for(const Goal& goal) {
    const auto [entry, is_new] = known_.try_emplace(simplified(context_, goal), rules_.size());
    if (is_new) {
      loan_.add(2 * (kEntryBytes + sizeof(const Json*) * (goal.schemas.size() + goal.excluded.size())));
      add(ChoiceRule{});
      pending_.push_back(&*entry);
    }
    return entry->second;
  }

  Form compile(const Goal& goal) {
    Allowance::Loan loan(allowance_);
    std::vector<Form> forms;
    std::map<std::string, std::string> literals;  // of all cases together, so that a list can keep them distinct
    for (const Case& value : splitter_.cases_of(goal, loan)) {
      allowance_.spend(2 * value.schemas.size());
      if (is_literal(value)) {
        literals.merge(literal_texts(context_, value));
      } else if (value.types == kObjects) {
        add_object_forms(value, forms);
      } else if (value.types == kArrays) {
        forms.emplace_back(array(value));
      } else if (value.types == kStrings) {
        forms.emplace_back(string_rule(context_, value));
      } else {
        forms.emplace_back(number_rule(value));
      }
    }
    if (!literals.empty()) forms.emplace_back(literal_rule(literals));
    if (forms.size() == 1) return std::move(forms[0]);
    ChoiceRule choice;
    for (Form& form : forms) choice.options.push_back(add(std::move(form)));
    return choice;
  }

  LiteralRule literal_rule(const std::map<std::string, std::string>& literals) {
    LiteralRule rule;
    for (const auto& [canonical, text] : literals) {
      allowance_.keep(kEntryBytes + text.size());
      rule.texts.push_back(text);
    }
    std::ranges::sort(rule.texts);
    return rule;
  }

  ListRule array(const Case& value) {
    const SizeLimits size = array_size(value);
    ListRule rule{.min_size = size.min, .max_size = size.max};
    for (const Json* unique : keyword_values(value.schemas, "uniqueItems", Json::value_t::boolean)) {
      rule.distinct = rule.distinct || (*unique == true && size.max > 1);
    }
    const std::uint32_t length = tuple_length(value);
    for (std::uint32_t position = 0; position < length; ++position) {
      allowance_.keep(2 * sizeof(RuleId));
      rule.first_items.push_back(rule_for(item_goal(context_, value, position)));
    }
    rule.items = rule_for(item_goal(context_, value, length));
    return rule;
  }

  // An object has either declared properties alone, or only others. It has others if it declares none, or if it
  // requires none and either has patterns for them or cannot do without.
  void add_object_forms(const Case& value, std::vector<Form>& forms) {
    const DeclaredProperties declared = declared_properties(context_, value);
    const auto is_used = [&](const char* keyword) { return !keyword_values(value.schemas, keyword).empty(); };
    const bool is_short = object_size(value).min > declared.all.size();
    const bool is_open = declared.all.empty() && (!is_used("properties") || is_used("additionalProperties"));
    const bool has_others = std::ranges::none_of(declared.all, &DeclaredProperties::Property::required) &&
                            (is_open || is_short || is_used("patternProperties"));
    if (is_short) context_.note_obstacle("'minProperties'");
    if (has_others) forms.emplace_back(dictionary(value, declared));
    if (!has_others || !declared.all.empty()) forms.push_back(record(value, declared));
  }

  ListRule dictionary(const Case& value, const DeclaredProperties& declared) {
    const SizeLimits size = object_size(value);
    ListRule rule{.min_size = size.min, .max_size = size.max, .distinct = size.min > 1};
    for (const auto& [key, member] : undeclared_members(context_, value, declared)) {
      allowance_.keep(2 * sizeof(ListRule::Member));
      rule.members.push_back({rule_for(key), rule_for(member)});
    }
    // With no kind of member, it would be taken for an array.
    if (rule.members.empty()) rule.members.push_back({no_value(), no_value()});
    return rule;
  }

  RuleId no_value() { return rule_for({{&context_.document.implied(false)}}); }

  Form record(const Case& value, const DeclaredProperties& declared) {
    const SizeLimits size = object_size(value);
    const auto required = std::ranges::count(declared.all, true, &DeclaredProperties::Property::required);
    if (size.min > size.max || required > size.max) return ChoiceRule{};
    RecordRule rule;
    if (size.min > required) rule.min_size = size.min;
    if (size.max < declared.all.size()) rule.max_size = size.max;
    for (std::uint32_t i = 0; i < declared.all.size(); ++i) {
      const std::string_view name = declared.all[i].name;
      std::vector<std::uint32_t> needs = optional_needs(declared, i);
      const bool is_allowed = (needs.empty() || rule.max_size == kUnlimited) && splitter_.allows_name(value, name);
      if (!is_allowed) needs.clear();
      const RuleId id = is_allowed ? rule_for(property_goal(context_, value, name)) : no_value();
      const auto& property = rule.properties.emplace_back(
          RecordRule::Property{Json(name).dump(), id, declared.all[i].required, std::move(needs)});
      allowance_.keep(2 * sizeof(property) + property.key.capacity() + sizeof(std::uint32_t) * property.needs.size());
    }
    for (const auto& property : rule.properties) {
      for (const std::uint32_t need : property.needs) rule.properties[need].is_needed = true;
    }
    return rule;
  }

  // Directly or through others.
  std::vector<std::uint32_t> optional_needs(const DeclaredProperties& declared, std::uint32_t property) {
    std::set<std::uint32_t> needs;
    for (std::vector<std::uint32_t> pending = declared.all[property].needs; !pending.empty();) {
      const std::uint32_t need = pending.back();
      pending.pop_back();
      allowance_.spend(1);
      if (need == property || declared.all[need].required || !needs.insert(need).second) continue;
      std::ranges::copy(declared.all[need].needs, std::back_inserter(pending));
    }
    return {needs.begin(), needs.end()};
  }

  const Json& root_;
  Allowance& allowance_;
  Allowance::Loan loan_;
  Context context_;
  Splitter splitter_;
  Rules rules_;
  std::map<Goal, RuleId> known_;
  std::deque<const std::pair<const Goal, RuleId>*> pending_;
};

}  // namespace

Rules compile_schema(const Json& schema, Allowance& allowance) {
  try {
    check_shape(schema, 0);
    if (schema.dump().size() > kMaxSchemaBytes) reject("it is larger than the limit of {} KiB", kMaxSchemaBytes >> 10);
    return Compiler(schema, allowance).run();
  } catch (const Error& error) {
    fail(error.fault(), "the JSON schema cannot be used: {}", error.what());
  }
}

}  // namespace quire::text::schema
