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
struct ReplyPrefix {
  schema::Readings readings = schema::before_text();
  std::optional<CallReader> reader;  // set if the reply is in a Notation
  bool in_call = false;              // the readings are of a call that the reader has turned into JSON
  auto operator<=>(const ReplyPrefix&) const = default;
};

std::size_t memory_of(const ReplyPrefix& prefix);

// Follows a reply through a grammar's rules, byte by byte.
struct Follower {
  // False if the text breaks the rules. The prefix is then of no further use.
  bool advance(ReplyPrefix& prefix, std::string_view text) const;
  // Empty if the byte breaks the rules.
  std::optional<ReplyPrefix> after(const ReplyPrefix& prefix, char byte) const;
  // Whether a token may end here. Bytes that a reader holds back have not met the rules yet, and may lead nowhere.
  bool can_rest(const ReplyPrefix& prefix) const;
  bool is_whole(const ReplyPrefix& prefix) const;
  // As schema::room_for_free_text(), for the plain tokens of a TokenTrie.
  std::optional<std::uint32_t> room_for_free_text(const ReplyPrefix& prefix) const;

  schema::Rules value_rules;  // of the reply, or of its content if it has a reader
  schema::Rules call_rules;   // of {"name": ..., "arguments": ...}
  // The markers that are one token each. A model has never seen them in parts.
  std::vector<std::string_view> whole_markers;
  std::vector<std::string_view> special_markers;  // those of them whose token is special; see MarkerGuard

 private:
  const schema::Rules& rules_of(const ReplyPrefix& prefix) const { return prefix.in_call ? call_rules : value_rules; }
  bool match(ReplyPrefix& prefix, std::string_view json) const;
  bool follow(ReplyPrefix& prefix, const CallReader::Event& event) const;
  bool follow(ReplyPrefix& prefix, const CallReader::Events& events) const;
};

}  // namespace quire::text
