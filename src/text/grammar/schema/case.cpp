#include "text/grammar/schema/case.h"

#include <algorithm>

#include "base/error.h"

namespace quire::text::schema {
namespace {

template <typename T>
void append_all(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

void refuse_draft_3_keywords(const Json& schema) {
  for (const char* name : {"extends", "disallow", "divisibleBy"}) {
    if (keyword_of(schema, name) != nullptr) reject("draft 3's keyword '{}' is not supported", name);
  }
}

}  // namespace

Goal simplified(Context& context, const Goal& goal) {
  Goal result;
  context.allowance.spend((goal.schemas.size() * goal.schemas.size() + goal.excluded.size() * goal.excluded.size()) /
                          64);
  for (const Json* schema : goal.schemas) {
    const Json& target = context.document.unaliased(*schema);
    if (constrains(target) && !includes(result.schemas, &target)) result.schemas.push_back(&target);
  }
  for (const Json* schema : goal.excluded) {
    const Json& target = context.document.unaliased(*schema);
    const auto is_disjoint = [&](const Json* held) { return context.outlines.are_disjoint(*held, target); };
    if (target == false || includes(result.excluded, &target) || std::ranges::any_of(result.schemas, is_disjoint))
      continue;
    result.excluded.push_back(&target);
  }
  return result;
}

Bytes Demands::bytes() const {
  constexpr Bytes kElementBytes = 32;
  const std::size_t elements = schemas.size() + excluded.size() + unequal.size() + present.size() + absent.size() +
                               failing_members.size() + items.size() + unmatched.size();
  return 2 * sizeof(Demands) + kElementBytes * elements;
}

void Case::add(Context& context, const Demands& demands) {
  types &= demands.types;
  size = size.within(demands.size);
  low = std::max(low, demands.low);
  high = std::min(high, demands.high);
  // What is no multiple of a common divisor is a multiple of neither.
  no_multiple_of = common_divisor(no_multiple_of, demands.no_multiple_of);
  append_all(unequal, demands.unequal);
  append_all(present, demands.present);
  append_all(absent, demands.absent);
  append_all(failing_members, demands.failing_members);
  append_all(items, demands.items);
  append_all(unmatched, demands.unmatched);
  for (Conjunction pending(demands.schemas.rbegin(), demands.schemas.rend()); !pending.empty();) {
    const Json& schema = *pending.back();
    pending.pop_back();
    context.allowance.spend(4 + schema.size() + (schemas.size() + excluded.size()) / 32);
    if (!includes(schemas, &schema)) add_schema(context, schema, pending);
  }
  for (const Json* schema : demands.excluded) {
    context.allowance.spend(1 + (schemas.size() + excluded.size()) / 32);
    exclude(*schema);
  }
}

void Case::add_schema(Context& context, const Json& schema, Conjunction& pending) {
  using Kind = Question::Kind;
  using Type = Json::value_t;
  schemas.push_back(&schema);
  types &= includes(excluded, &schema) ? 0 : stated_types(schema);
  if (context.document.draft_of(schema) == Draft::v3) refuse_draft_3_keywords(schema);
  if (const Json* parts = keyword_of(schema, "allOf", Type::array)) {
    for (auto part = parts->rbegin(); part != parts->rend(); ++part) pending.push_back(&*part);
  }
  for (const Conjunction& targets : context.document.references_of(schema)) append_all(pending, targets);
  if (const Json* negated = keyword_of(schema, "not")) {
    context.note_obstacle("'not'");
    exclude(*negated);
  }
  if (const Json* options = keyword_of(schema, "anyOf", Type::array)) open.push_back({Kind::any_of, options});
  if (const Json* options = keyword_of(schema, "oneOf", Type::array)) open.push_back({Kind::one_of, options});
  for (const auto& [keyword, kind] : {std::pair("if", Kind::condition),
                                      {"contains", Kind::contains},
                                      {"const", Kind::constant},
                                      {"enum", Kind::enumeration}}) {
    if (keyword_of(schema, keyword) != nullptr) open.push_back({kind, &schema});
  }
  for (const char* keyword : {"dependencies", "dependentSchemas"}) {
    const Json* dependencies = keyword_of(schema, keyword, Type::object);
    if (dependencies == nullptr) continue;
    context.allowance.spend(dependencies->size());
    for (auto entry = dependencies->begin(); entry != dependencies->end(); ++entry) {
      if (!entry->is_array() && !entry->is_string()) open.push_back({Kind::dependency, &*entry, entry.key()});
    }
  }
}

void Case::exclude(const Json& schema) {
  if (includes(schemas, &schema)) types = 0;
  if (includes(excluded, &schema)) return;
  excluded.push_back(&schema);
  open.push_back({Question::Kind::exclusion, &schema});
}

bool lists_values(const Case& value) {
  return std::ranges::any_of(value.schemas, [](const Json* schema) {
    return keyword_of(*schema, "enum") != nullptr || keyword_of(*schema, "const") != nullptr;
  });
}

std::vector<Types> types_to_write(const Case& value) {
  const bool may_guess = value.types == kAllTypes && !lists_values(value);
  const Types allowed = may_guess ? hinted_types(value.schemas) : value.types;
  std::vector<Types> types;
  for (const Types type : {kObjects, kArrays, kStrings, kNumbers, kBooleans, kNulls}) {
    if ((allowed & type) != 0) types.push_back(allowed & type);
  }
  return types;
}

Conjunction applied_in_place(Context& context, const Case& value, const Json& schema) {
  Conjunction applied{&schema};
  const auto visit = [&](const Json* part) {
    context.allowance.spend(1 + value.schemas.size() / 16);
    if (includes(value.schemas, part) && !includes(applied, part)) applied.push_back(part);
  };
  for (std::size_t next = 0; next < applied.size(); ++next) {
    const Json& current = *applied[next];
    for (const Conjunction& targets : context.document.references_of(current)) {
      if (targets.size() == 1) visit(targets[0]);
    }
    for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
      for (const Json* parts : keyword_values({&current}, keyword)) {
        for (const Json& part : *parts) visit(&part);
      }
    }
    if (const Json* condition = keyword_of(current, "if")) {
      visit(condition);
      if (includes(value.schemas, condition)) visit(keyword_of(current, "then"));
      if (includes(value.excluded, condition)) visit(keyword_of(current, "else"));
    }
    for (const Json* dependencies : keyword_values({&current}, "dependentSchemas")) {
      for (auto entry = dependencies->begin(); entry != dependencies->end(); ++entry) {
        if (includes(value.present, entry.key())) visit(&*entry);
      }
    }
  }
  return applied;
}

}  // namespace quire::text::schema
