#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "text/grammar/schema/rules.h"

namespace quire::text::schema {

// An array or object that is open.
struct Container {
  enum class Expecting : std::uint8_t { entry_or_end, entry, rest_of_key, colon, value, comma_or_end, end };

  RuleId rule = 0;
  Expecting expecting = Expecting::entry_or_end;
  std::uint8_t blanks = 0;     // of the white space that is being read
  std::uint32_t position = 0;  // a list: the entries so far. A record: the first property that is still possible
  std::uint32_t key_offset = 0;
  std::uint32_t member = 0;   // a list with keys: the kind of entry that is being read
  std::uint32_t written = 0;  // a record: its properties so far, while a limit depends on that
  // A list: the scalars that may not come again. A record: the needed properties that are written or promised.
  std::vector<Identity> taken;
  auto operator<=>(const Container&) const = default;
};

// One way to read the text so far, which can always be completed.
struct Reading {
  bool started = false;
  RuleId scalar_rule = 0;
  std::variant<std::monostate, LiteralState, NumberState, StringState> scalar;
  std::vector<Container> open;
  auto operator<=>(const Reading&) const = default;
};

// All of them, for the options of an anyOf may start alike. Empty: the text breaks the schema.
using Readings = std::vector<Reading>;

inline Readings before_text() { return {Reading{}}; }

Readings after_byte(const Rules& rules, const Readings& readings, char byte);

// The text so far is a whole value.
bool is_whole(const Rules& rules, const Readings& readings);

// If every reading is between the characters of a string with no pattern: how many more characters may follow.
std::optional<std::uint32_t> room_for_free_text(const Rules& rules, const Readings& readings);

std::size_t memory_of(const Readings& readings);

}  // namespace quire::text::schema
