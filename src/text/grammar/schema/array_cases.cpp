#include "text/grammar/schema/array_cases.h"

#include <algorithm>

namespace quire::text::schema {
namespace {

// Adds the schemas that one schema applies to an item. True if every validator applies one.
bool add_item_schemas(const Document& document, const Json& schema, std::uint32_t position, Conjunction& found) {
  const Json* prefix = keyword_of(schema, "prefixItems", Json::value_t::array);
  if (prefix != nullptr && position < prefix->size()) {
    found.push_back(&(*prefix)[position]);
    if (document.enforced(schema, "prefixItems") != nullptr) return true;
  }
  const Json* items = keyword_of(schema, "items");
  // Before 2020, a tuple was a list under "items".
  if (items != nullptr && items->is_array()) {
    items = position < items->size() ? &(*items)[position] : keyword_of(schema, "additionalItems");
  }
  if (items != nullptr) found.push_back(items);
  return items != nullptr;
}

bool is_item_evaluated(Context& context, const Case& array, const Json& schema, std::uint32_t position) {
  return std::ranges::any_of(applied_in_place(context, array, schema), [&](const Json* part) {
    const Json* contained = context.document.draft_of(*part) >= Draft::v2020 ? keyword_of(*part, "contains") : nullptr;
    const auto is_contained = [&](const Demands::Items& items) {
      return items.holds && items.schema == contained && items.first <= position && position < items.end;
    };
    Conjunction unused;
    return add_item_schemas(context.document, *part, position, unused) ||
           std::ranges::any_of(array.items, is_contained) ||
           (part != &schema && keyword_of(*part, "unevaluatedItems") != nullptr);
  });
}

}  // namespace

std::uint32_t tuple_length(const Case& array) {
  std::uint32_t length = 0;
  for (const char* keyword : {"prefixItems", "items"}) {
    for (const Json* tuple : keyword_values(array.schemas, keyword)) {
      if (tuple->is_array()) length = std::max<std::uint32_t>(length, tuple->size());
    }
  }
  for (const Demands::Items& items : array.items)
    length = std::max(length, items.end == kUnlimited ? items.first : items.end);
  return length;
}

Goal item_goal(Context& context, const Case& array, std::uint32_t position) {
  Goal goal;
  context.allowance.spend(1 + array.schemas.size() + array.items.size());
  for (const Json* schema : array.schemas) {
    if (add_item_schemas(context.document, *schema, position, goal.schemas)) continue;
    const Json* unevaluated = keyword_of(*schema, "unevaluatedItems");
    if (unevaluated != nullptr && !is_item_evaluated(context, array, *schema, position))
      goal.schemas.push_back(unevaluated);
  }
  for (const auto& [first, end, schema, holds] : array.items) {
    if (first <= position && position < end) (holds ? goal.schemas : goal.excluded).push_back(schema);
  }
  return goal;
}

SizeLimits array_size(const Case& array) {
  return size_limits(array.schemas, "minItems", "maxItems").within(array.size);
}

std::vector<Demands> ways_to_contain(Context& context, const Case& array, const Json& schema) {
  const Json* contained = keyword_of(schema, "contains");
  SizeLimits count = size_limits({&schema}, "minContains", "maxContains");
  if (context.document.enforced(schema, "minContains") == nullptr) count.min = std::max(count.min, 1U);
  if (count.min > count.max) return {};
  if (count.min == 0 && count.max == kUnlimited) return {Demands{}};
  context.allowance.spend(count.min);
  std::vector<Demands> ways;
  for (std::uint32_t first = 0, last = tuple_length(array); first <= last; ++first) {
    const std::uint32_t end = first + count.min;
    Demands way{.size = {.min = end}, .items = {{first, end, contained, /*holds=*/true}}};
    if (count.max != kUnlimited) {
      // The items just after the row may match too, as far as the limit has room.
      const std::uint32_t spare = std::min(count.max - count.min, 16U);
      way.items.push_back({0, first, contained, /*holds=*/false});
      way.items.push_back({end + spare, kUnlimited, contained, /*holds=*/false});
    }
    ways.push_back(std::move(way));
  }
  return ways;
}

}  // namespace quire::text::schema
