#pragma once

#include <vector>

#include "text/grammar/schema/case.h"

namespace quire::text::schema {

// The ways to settle a question of a case. A value that meets any one of them meets the keyword that raised it.
std::vector<Demands> answers_to(Context& context, const Case& value, const Question& question);

}  // namespace quire::text::schema
