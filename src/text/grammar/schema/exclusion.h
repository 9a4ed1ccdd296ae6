#pragma once

#include <vector>

#include "text/grammar/schema/case.h"

namespace quire::text::schema {

// Demands of which each makes the values of a case, whose type is known, fail `schema` for every validator. If one of
// them costs the case nothing, it is the only one given.
std::vector<Demands> ways_to_fail(Context& context, const Case& value, const Json& schema);

}  // namespace quire::text::schema
