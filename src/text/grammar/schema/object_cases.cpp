#include "text/grammar/schema/object_cases.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"

namespace quire::text::schema {
namespace {

using JsonType = Json::value_t;

// What is known of a member's key.
struct KnownKey {
  std::optional<std::string_view> name;
  std::function<Match(const std::string&)> matches;
};

// Adds the schemas that "properties" and "patternProperties" may apply to a member. True if one certainly applies.
bool add_own_schemas(Context& context, const Json& schema, const KnownKey& key, Conjunction& found) {
  bool is_covered = false;
  context.allowance.spend(1);
  if (const Json* properties = keyword_of(schema, "properties", JsonType::object); properties != nullptr && key.name) {
    context.allowance.spend(properties->size() / 16);
    const auto own = properties->find(*key.name);
    is_covered = own != properties->end();
    if (is_covered) found.push_back(&*own);
  }
  if (const Json* patterns = keyword_of(schema, "patternProperties", JsonType::object)) {
    for (auto pattern = patterns->begin(); pattern != patterns->end(); ++pattern) {
      const Match match = key.matches(pattern.key());
      if (match != Match::no) found.push_back(&*pattern);
      is_covered = is_covered || match == Match::yes;
    }
  }
  return is_covered;
}

bool is_evaluated(Context& context, const Case& object, const Json& schema, const KnownKey& key) {
  return std::ranges::any_of(applied_in_place(context, object, schema), [&](const Json* part) {
    Conjunction unused;
    return add_own_schemas(context, *part, key, unused) || keyword_of(*part, "additionalProperties") != nullptr ||
           (part != &schema && keyword_of(*part, "unevaluatedProperties") != nullptr);
  });
}

Conjunction member_schemas(Context& context, const Case& object, const KnownKey& key) {
  Conjunction found;
  for (const Json* schema : object.schemas) {
    if (add_own_schemas(context, *schema, key, found)) continue;
    if (const Json* others = keyword_of(*schema, "additionalProperties")) found.push_back(others);
    const Json* unevaluated = keyword_of(*schema, "unevaluatedProperties");
    if (unevaluated != nullptr && !is_evaluated(context, object, *schema, key)) found.push_back(unevaluated);
  }
  return found;
}

const std::string& property_name(const Json& name, const char* keyword) {
  if (!name.is_string()) reject("'{}' must list strings, not {}", keyword, name.type_name());
  return name.get_ref<const std::string&>();
}

class Declarations {
 public:
  Declarations(Context& context, const Case& object) : context_(context), object_(object) {}

  DeclaredProperties collect() && {
    for (const Json* properties : keyword_values(object_.schemas, "properties", JsonType::object)) {
      for (auto property = properties->begin(); property != properties->end(); ++property) {
        // Draft 3 marks the property itself.
        const Json* mark = keyword_of(*property, "required");
        declare(property.key(), mark != nullptr && *mark == true);
      }
    }
    for (const Json* list : keyword_values(object_.schemas, "required")) {
      if (list->is_boolean()) continue;
      if (!list->is_array()) reject("'required' must be of type array, not {}", list->type_name());
      for (const Json& name : *list) declare(property_name(name, "required"), /*required=*/true);
    }
    for (const std::string_view name : object_.present) declare(name, /*required=*/true);
    // A tag with a default is not listed as required, but nothing else tells a union's options apart.
    for (const std::string_view tag : discriminator_tags(object_)) {
      if (declared_.find(tag) != nullptr) declare(tag, /*required=*/true);
    }
    add_needs();
    return std::move(declared_);
  }

 private:
  std::uint32_t declare(std::string_view name, bool required) {
    context_.allowance.spend(2 + name.size() / 8);
    const auto [entry, is_new] = declared_.places.try_emplace(name, declared_.all.size());
    if (is_new) declared_.all.push_back({name});
    if (required) declared_.all[entry->second].required = true;
    return entry->second;
  }

  void add_needs() {
    std::vector<DeclaredProperties::Property>& all = declared_.all;
    Conjunction tables = keyword_values(object_.schemas, "dependencies", JsonType::object);
    std::ranges::copy(keyword_values(object_.schemas, "dependentRequired", JsonType::object),
                      std::back_inserter(tables));
    if (tables.empty()) return;
    std::vector<std::uint32_t> required;
    for (std::uint32_t i = 0; i < all.size(); ++i) {
      if (all[i].required) required.push_back(i);
      for (const Json* table : tables) {
        context_.allowance.spend(1 + table->size() / 16);
        const auto names = table->find(all[i].name);
        if (names == table->end() || (!names->is_array() && !names->is_string())) continue;
        for (const Json& name : *names) {  // a string iterates over itself
          const std::uint32_t need = declare(property_name(name, "dependencies"), /*required=*/false);
          all[i].needs.push_back(need);
        }
      }
    }
    while (!required.empty()) {
      const std::uint32_t property = required.back();
      required.pop_back();
      all[property].required = true;
      std::ranges::copy(std::exchange(all[property].needs, {}), std::back_inserter(required));
    }
  }

  Context& context_;
  const Case& object_;
  DeclaredProperties declared_;
};

// The keys that no kind of undeclared member may have: they would need schemas or companions of their own.
Json reserved_keys(const Case& object, const DeclaredProperties& declared) {
  Json keys = Json::array();
  for (const auto& property : declared.all) keys.push_back(property.name);
  for (const std::string_view name : object.absent) keys.push_back(name);
  for (const char* keyword : {"dependencies", "dependentRequired"}) {
    for (const Json* table : keyword_values(object.schemas, keyword)) {
      for (auto entry = table->begin(); entry != table->end(); ++entry) keys.push_back(entry.key());
    }
  }
  return keys;
}

// For the keys that match `chosen`: no other pattern matches them, unless it has to or we cannot follow it.
std::map<std::string, Match> matches_beside(Context& context, const std::vector<std::string>& patterns,
                                            const std::string* chosen) {
  std::map<std::string, Match> matches;
  PatternTerms terms;
  if (chosen != nullptr) terms.matched.push_back(*chosen);
  const auto is_possible = [&] { return context.pattern(terms)->distance(0) != Pattern::kNever; };
  for (const std::string& pattern : patterns) {
    matches[pattern] = &pattern == chosen ? Match::yes : Match::no;
    if (&pattern != chosen) terms.unmatched.push_back(pattern);
  }
  if (chosen == nullptr || terms.unmatched.empty() || is_possible()) return matches;
  for (const std::string& pattern : std::exchange(terms.unmatched, {})) {
    terms.unmatched.push_back(pattern);
    if (is_possible()) continue;
    terms.unmatched.pop_back();
    matches[pattern] = Match::perhaps;
  }
  return matches;
}

}  // namespace

const DeclaredProperties::Property* DeclaredProperties::find(std::string_view name) const {
  const auto found = places.find(name);
  return found != places.end() ? &all[found->second] : nullptr;
}

DeclaredProperties declared_properties(Context& context, const Case& object) {
  return Declarations(context, object).collect();
}

Goal property_goal(Context& context, const Case& object, std::string_view name) {
  context.allowance.spend((object.absent.size() + object.failing_members.size()) / 16);
  if (includes(object.absent, name)) return {{&context.document.implied(false)}};
  const KnownKey key{name, [&](const std::string& pattern) { return context.match(pattern, name); }};
  Goal goal{member_schemas(context, object, key)};
  for (const auto& [member, schema] : object.failing_members) {
    if (member == name) goal.excluded.push_back(schema);
  }
  return goal;
}

std::vector<MemberGoals> undeclared_members(Context& context, const Case& object, const DeclaredProperties& declared) {
  Goal any_key{keyword_values(object.schemas, "propertyNames")};
  any_key.schemas.push_back(&context.document.implied({{"type", "string"}}));
  if (const Json reserved = reserved_keys(object, declared); !reserved.empty()) {
    any_key.excluded.push_back(&context.document.implied({{"enum", reserved}}));
  }
  std::vector<std::string> patterns;
  for (const Json* table : keyword_values(object.schemas, "patternProperties", JsonType::object)) {
    for (auto pattern = table->begin(); pattern != table->end(); ++pattern) {
      context.allowance.spend(1 + patterns.size() / 8);
      if (!includes(patterns, pattern.key())) patterns.push_back(pattern.key());
    }
  }
  std::vector<MemberGoals> members;
  const auto add_kind = [&](const std::string* chosen) {
    const std::map<std::string, Match> matches = matches_beside(context, patterns, chosen);
    Goal key = any_key;
    for (const auto& [pattern, match] : matches) {
      const Json* schema = &context.document.implied({{"pattern", pattern}});
      if (match == Match::yes) key.schemas.push_back(schema);
      if (match == Match::no) key.excluded.push_back(schema);
    }
    const KnownKey known{std::nullopt, [&](const std::string& pattern) { return matches.at(pattern); }};
    members.push_back({std::move(key), {member_schemas(context, object, known)}});
  };
  for (const std::string& pattern : patterns) add_kind(&pattern);
  const Conjunction others = keyword_values(object.schemas, "additionalProperties");
  if (patterns.empty() || std::ranges::any_of(others, [](const Json* schema) { return *schema != false; })) {
    add_kind(nullptr);
  }
  return members;
}

std::vector<std::string_view> discriminator_tags(const Case& object) {
  std::vector<std::string_view> tags;
  for (const Json* discriminator : keyword_values(object.schemas, "discriminator")) {
    const Json* tag = keyword_of(*discriminator, "propertyName", JsonType::string);
    if (tag != nullptr) tags.emplace_back(tag->get_ref<const std::string&>());
  }
  return tags;
}

SizeLimits object_size(const Case& object) {
  return size_limits(object.schemas, "minProperties", "maxProperties").within(object.size);
}

}  // namespace quire::text::schema
