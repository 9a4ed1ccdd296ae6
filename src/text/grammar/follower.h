#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/calls/call_reader.h"
#include "text/grammar/schema/matcher.h"

namespace quire::text {

// All that matters of a reply's text so far.
struct Progress {
  schema::Readings readings = schema::before_text();
  std::optional<CallReader> reader;  // set if the reply is in a Notation
  bool in_call = false;              // the readings are of a call that the reader has turned into JSON
  auto operator<=>(const Progress&) const = default;
};

std::size_t memory_of(const Progress& progress);

// Follows a reply through a grammar's rules, byte by byte.
struct Follower {
  // False if the text breaks the rules. The progress is then of no further use.
  bool advance(Progress& progress, std::string_view text) const;
  // Empty if the byte breaks the rules.
  std::optional<Progress> after(const Progress& progress, char byte) const;
  // Whether a token may end here. Bytes that a reader holds back have not met the rules yet, and may lead nowhere.
  bool can_rest(const Progress& progress) const;
  bool is_whole(const Progress& progress) const;
  // As schema::room_for_free_text(), for the plain tokens of a TokenTrie.
  std::optional<std::uint32_t> room_for_free_text(const Progress& progress) const;

  schema::Rules value_rules;  // of the reply, or of its content if it has a reader
  schema::Rules call_rules;   // of {"name": ..., "arguments": ...}
  // The markers that are one token each. A model has never seen them in parts.
  std::vector<std::string_view> whole_markers;

 private:
  const schema::Rules& rules_of(const Progress& progress) const { return progress.in_call ? call_rules : value_rules; }
  bool match(Progress& progress, std::string_view json) const;
  bool follow(Progress& progress, const CallReader::Event& event) const;
  bool follow(Progress& progress, const CallReader::Events& events) const;
};

}  // namespace quire::text
