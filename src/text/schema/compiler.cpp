#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>

#include "base/error.h"
#include "text/jinja/template.h"
#include "text/schema/keywords.h"
#include "text/schema/rules.h"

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

// Equal numbers get one spelling.
std::string literal_text(const Json& value) {
  // The parser has rounded an integer of that size.
  if (value.is_number_float() && std::abs(value.get<double>()) >= 0x1p63) {
    reject("an 'enum' or 'const' holds {}, which is beyond 64 bits", value.dump());
  }
  const bool is_whole = value.is_number_float() && std::abs(value.get<double>()) < 1e15 &&
                        value.get<double>() == std::floor(value.get<double>());
  return jinja::python_json(is_whole ? Json(value.get<std::int64_t>()) : value);
}

class Compiler {
 public:
  Compiler(const Json& root, Allowance& allowance) : root_(root), allowance_(allowance) {}

  // A queue and not recursion: references may form long chains and cycles.
  Rules run() && {
    rule_for({&root_});
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [goal, id] = *pending_.front();
      Form form = compile(goal);
      rules_[id].form = std::move(form);
    }
    link_rules(rules_, allowance_);
    return std::move(rules_);
  }

 private:
  using Form = decltype(Rule::form);
  using Type = Json::value_t;

  struct Goal {
    Conjunction schemas;
    Conjunction decided;  // the anyOf and oneOf lists of which `schemas` holds an option
    auto operator<=>(const Goal&) const = default;
  };

  RuleId add(Form form) {
    if (rules_.size() == kMaxRules) reject("it needs more than the limit of {} rules", kMaxRules);
    allowance_.keep(3 * sizeof(Rule));  // the old and the new array, as it grows
    rules_.push_back({std::move(form)});
    return static_cast<RuleId>(rules_.size() - 1);
  }

  RuleId rule_for(const Conjunction& schemas, Conjunction decided = {}) {
    Goal goal{{}, std::move(decided)};
    std::set<const Json*> present;
    for (Conjunction stack(schemas.rbegin(), schemas.rend()); !stack.empty();) {
      const Json& schema = *stack.back();
      stack.pop_back();
      allowance_.spend(4 + schema.size());
      if (!present.insert(&schema).second) continue;
      goal.schemas.push_back(&schema);
      if (schema.is_boolean()) continue;
      check_keywords(schema);
      if (const Json* parts = keyword_of(schema, "allOf", Type::array)) {
        for (auto part = parts->rbegin(); part != parts->rend(); ++part) stack.push_back(&*part);
      }
      if (const Json* reference = keyword_of(schema, "$ref", Type::string)) {
        allowance_.spend(reference->get_ref<const std::string&>().size());
        stack.push_back(&resolve_reference(root_, reference->get_ref<const std::string&>()));
        if (schema.size() == 1) goal.schemas.pop_back();  // so that all uses of a definition share its rule
      }
    }
    if (goal.schemas.empty() && !present.empty()) reject("a '$ref' leads only to itself");
    const auto [entry, is_new] = known_.try_emplace(std::move(goal), rules_.size());
    if (is_new) {
      allowance_.keep(kEntryBytes + 2 * sizeof(const Json*) * (present.size() + entry->first.decided.size()));
      add(ChoiceRule{});
      pending_.push_back(&*entry);
    }
    return entry->second;
  }

  Form compile(const Goal& goal) {
    const Conjunction& schemas = goal.schemas;
    if (std::ranges::any_of(schemas, [](const Json* schema) { return *schema == false; })) return ChoiceRule{};
    for (const bool exclusive : {false, true}) {
      for (const Json* options : keyword_values(schemas, exclusive ? "oneOf" : "anyOf", Type::array)) {
        if (std::ranges::count(goal.decided, options) == 0) return choice(goal, *options, exclusive);
      }
    }
    if (!keyword_values(schemas, "enum").empty() || !keyword_values(schemas, "const").empty()) return literals(schemas);
    ChoiceRule types;
    for (const std::string_view type : allowed_types(schemas)) types.options.push_back(add(typed(schemas, type)));
    return types;
  }

  ChoiceRule choice(const Goal& goal, const Json& options, bool exclusive) {
    ChoiceRule rule{.exclusive = exclusive};
    for (const Json& option : options) {
      Goal next = goal;
      next.schemas.push_back(&option);
      next.decided.push_back(&options);
      rule.options.push_back(rule_for(next.schemas, std::move(next.decided)));
    }
    return rule;
  }

  Form typed(const Conjunction& schemas, std::string_view type) {
    if (type == "object") return object(schemas);
    if (type == "array") return array(schemas);
    if (type == "string") return string(schemas);
    if (type == "boolean") return LiteralRule{{"false", "true"}};
    if (type == "null") return LiteralRule{{"null"}};
    return number_rule(schemas, type == "integer");
  }

  StringRule string(const Conjunction& schemas) {
    const SizeLimits length = size_limits(schemas, "minLength", "maxLength");
    const std::vector<std::string> expressions = string_expressions(schemas);
    if (expressions.empty()) return {nullptr, length.min, length.max};
    for (const std::string& expression : expressions) allowance_.spend(expression.size());
    std::shared_ptr<const Pattern>& pattern = patterns_[{expressions, length.min}];
    if (!pattern) {
      for (const std::string& expression : expressions) allowance_.keep(kEntryBytes + expression.size());
      pattern = std::make_shared<const Pattern>(expressions, length.min, allowance_);
    }
    return {pattern, length.min, length.max};
  }

  // The values that every "enum" and "const" lists, and that the keywords beside them allow.
  LiteralRule literals(const Conjunction& schemas) {
    std::vector<Conjunction> lists;
    for (const Json* constant : keyword_values(schemas, "const")) lists.push_back({constant});
    for (const Json* values : keyword_values(schemas, "enum", Type::array)) {
      lists.emplace_back();
      for (const Json& value : *values) lists.back().push_back(&value);
    }
    std::map<std::string, std::size_t> times_listed;
    for (std::size_t i = 0; i < lists.size(); ++i) {
      for (const Json* value : lists[i]) {
        std::string text = literal_text(*value);
        allowance_.spend(4 + schemas.size() + text.size() / 8);
        if (i == 0 && !fits(schemas, *value)) continue;
        if (std::size_t& times = times_listed[std::move(text)]; times == i) ++times;
      }
    }
    LiteralRule rule;
    for (const auto& [text, times] : times_listed) {
      if (times < lists.size()) continue;
      allowance_.keep(kEntryBytes + text.size());
      rule.texts.push_back(text);
    }
    return rule;
  }

  bool fits(const Conjunction& schemas, const Json& value) {
    const std::vector<std::string_view> types = allowed_types(schemas);
    const auto allows = [&](std::string_view type) { return std::ranges::count(types, type) > 0; };
    if (value.is_number()) {
      const NumberRule rule = number_rule(schemas, !allows("number"));
      const Fixed number = std::clamp(to_fixed(value.dump(), false), -kLargestNumber, kLargestNumber);
      return (allows("number") || allows("integer")) && rule.count(number, number, {}) > 0;
    }
    if (!allows(value.type_name())) return false;
    if (value.is_string()) return string(schemas).admits(value.get_ref<const std::string&>());
    for (const char* name : {"properties", "required", "items", "prefixItems", "minItems", "maxItems"}) {
      if (value.is_structured() && !keyword_values(schemas, name).empty()) {
        reject("'{}' is not supported beside an 'enum' or 'const' of arrays or objects", name);
      }
    }
    return true;
  }

  ListRule array(const Conjunction& schemas) {
    const SizeLimits size = size_limits(schemas, "minItems", "maxItems");
    ListRule rule{.min_size = size.min, .max_size = size.max};
    for (const Json* unique : keyword_values(schemas, "uniqueItems", Type::boolean)) {
      rule.distinct = rule.distinct || (*unique == true && size.max > 1);
    }
    for (std::size_t position = 0;; ++position) {
      Conjunction item;
      bool is_listed = false;
      for (const Json* schema : schemas) {
        const Json* rest = keyword_of(*schema, "items");
        const Json* first = keyword_of(*schema, "prefixItems", Type::array);
        // Before 2020, a tuple was a list under "items".
        if (rest != nullptr && rest->is_array()) first = std::exchange(rest, keyword_of(*schema, "additionalItems"));
        const bool has_own = first != nullptr && position < first->size();
        if (has_own || rest != nullptr) item.push_back(has_own ? &(*first)[position] : rest);
        is_listed = is_listed || has_own;
      }
      allowance_.spend(schemas.size());
      (is_listed ? rule.first_items.emplace_back() : rule.items) = rule_for(item);
      if (!is_listed) return rule;
    }
  }

  // Declared properties are the only ones written. With none declared, any keys are.
  Form object(const Conjunction& schemas) {
    std::vector<std::string> names;
    std::map<std::string, bool> required;
    const auto declare = [&](const std::string& name, bool is_required) {
      allowance_.spend(4 + name.size() / 8);
      if (!required.contains(name)) names.push_back(name);
      required[name] = is_required;
    };
    const Conjunction declared = keyword_values(schemas, "properties", Type::object);
    for (const Json* properties : declared) {
      for (auto property = properties->begin(); property != properties->end(); ++property)
        declare(property.key(), false);
    }
    for (const Json* list : keyword_values(schemas, "required", Type::array)) {
      for (const Json& name : *list) {
        if (!name.is_string()) reject("'required' must list strings, not {}", name.type_name());
        declare(name.get<std::string>(), true);
      }
    }
    // A tag with a default is not listed as required, but nothing else tells a union's options apart.
    for (const Json* discriminator : keyword_values(schemas, "discriminator")) {
      const Json* tag = keyword_of(*discriminator, "propertyName", Type::string);
      if (tag != nullptr && required.contains(tag->get<std::string>())) declare(tag->get<std::string>(), true);
    }
    const bool says_what_else = !keyword_values(schemas, "additionalProperties").empty() ||
                                !keyword_values(schemas, "patternProperties").empty();
    if (names.empty() && (declared.empty() || says_what_else)) return dictionary(schemas);
    RecordRule rule;
    for (const std::string& name : names) {
      rule.properties.push_back({Json(name).dump(), property_rule(schemas, name), required[name]});
      allowance_.keep(kEntryBytes + rule.properties.back().key.capacity());
    }
    check_record(schemas, rule);
    return rule;
  }

  RuleId property_rule(const Conjunction& schemas, const std::string& name) {
    Conjunction value;
    for (const Json* schema : schemas) {
      const Json* properties = keyword_of(*schema, "properties");
      allowance_.spend(1 + (properties != nullptr ? properties->size() / 16 : 0));
      const bool declares = properties != nullptr && properties->contains(name);
      const Json* own = declares ? &properties->at(name) : keyword_of(*schema, "additionalProperties");
      if (own != nullptr) value.push_back(own);
    }
    return rule_for(value);
  }

  static void check_record(const Conjunction& schemas, const RecordRule& rule) {
    const SizeLimits size = size_limits(schemas, "minProperties", "maxProperties");
    const auto refuse_if = [](bool condition, const char* name) {
      if (condition) reject("'{}' is not supported beside these 'properties'", name);
    };
    refuse_if(size.min > std::ranges::count(rule.properties, true, &RecordRule::Property::required), "minProperties");
    refuse_if(size.max < rule.properties.size(), "maxProperties");
    for (const char* name : {"patternProperties", "propertyNames"})
      refuse_if(!keyword_values(schemas, name).empty(), name);
  }

  ListRule dictionary(const Conjunction& schemas) {
    Conjunction key = keyword_values(schemas, "propertyNames");
    key.push_back(&made_.emplace_back(Json{{"type", "string"}}));
    Conjunction value;
    for (const Json* schema : schemas) {
      const Json* patterns = keyword_of(*schema, "patternProperties", Type::object);
      if (patterns != nullptr && !patterns->empty()) {
        if (patterns->size() > 1) reject("'patternProperties' is supported only with one pattern");
        allowance_.spend(patterns->begin().key().size());
        allowance_.keep(kEntryBytes + patterns->begin().key().size());
        key.push_back(&made_.emplace_back(Json{{"pattern", patterns->begin().key()}}));
        value.push_back(&patterns->front());
      } else if (const Json* others = keyword_of(*schema, "additionalProperties")) {
        value.push_back(others);
      }
    }
    const SizeLimits size = size_limits(schemas, "minProperties", "maxProperties");
    return {{}, rule_for(value), rule_for(key), size.min, size.max, /*distinct=*/size.min > 1};
  }

  const Json& root_;
  Allowance& allowance_;
  Rules rules_;
  std::map<Goal, RuleId> known_;
  std::deque<const std::pair<const Goal, RuleId>*> pending_;
  std::deque<Json> made_;  // schemas for keys, which the document only implies
  std::map<std::pair<std::vector<std::string>, std::uint32_t>, std::shared_ptr<const Pattern>> patterns_;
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
