#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/grammar/schema/matcher.h"

// Which properties an open record may write or pass over, so that it can always be closed.
namespace quire::text::schema {

// Of the innermost container: the first property that may come next and whose key starts with `prefix`.
std::optional<std::uint32_t> next_property(const Rules& rules, const Reading& reading, std::string_view prefix);

// Notes that the property at the container's position is written, and gives the rule of its value.
RuleId take_property(const RecordRule& record, Container& container);

bool record_can_close(const RecordRule& record, const Container& container);

}  // namespace quire::text::schema
