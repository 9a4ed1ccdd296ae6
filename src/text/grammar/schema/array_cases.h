#pragma once

#include <cstdint>
#include <vector>

#include "text/grammar/schema/case.h"

// What a case asks of the items of an array.
namespace quire::text::schema {

// The items from this position on all have the same goal.
std::uint32_t tuple_length(const Case& array);

Goal item_goal(Context& context, const Case& array, std::uint32_t position);

SizeLimits array_size(const Case& array);

// The items that meet the "contains" of `schema` stand in a row, at the start or after those that other keywords place.
std::vector<Demands> ways_to_contain(Context& context, const Case& array, const Json& schema);

}  // namespace quire::text::schema
