#include "text/grammar/follower.h"

#include <algorithm>

namespace quire::text {

std::size_t memory_of(const ReplyPrefix& prefix) {
  return schema::memory_of(prefix.readings) + (prefix.reader ? sizeof(CallReader) : 0);
}

bool Follower::advance(ReplyPrefix& prefix, std::string_view text) const {
  if (!prefix.reader) return match(prefix, text);
  CallReader::Events events;
  for (const char byte : text) {
    if (!prefix.reader->take(byte, events)) return false;
  }
  return follow(prefix, events);
}

std::optional<ReplyPrefix> Follower::after(const ReplyPrefix& prefix, char byte) const {
  // Most bytes are refused, and plain JSON finds that without a copy of the readings.
  ReplyPrefix next = prefix.reader ? prefix : ReplyPrefix{schema::after_byte(value_rules, prefix.readings, byte)};
  const bool fits = prefix.reader ? advance(next, {&byte, 1}) : !next.readings.empty();
  if (!fits) return std::nullopt;
  return next;
}

bool Follower::can_rest(const ReplyPrefix& prefix) const {
  if (!prefix.reader || !prefix.reader->is_strict()) return true;
  const std::string& held = prefix.reader->held();
  if (held.empty() && !prefix.reader->awaits_marker()) return true;
  for (const std::string_view marker : prefix.reader->markers()) {
    if (!marker.starts_with(held) || std::ranges::count(whole_markers, marker) > 0) continue;
    ReplyPrefix next = prefix;
    if (advance(next, marker.substr(held.size())) && can_rest(next)) return true;
  }
  if (held.empty()) return false;
  ReplyPrefix next = prefix;
  CallReader::Events events;
  return next.reader->flush(events) && follow(next, events);
}

bool Follower::is_whole(const ReplyPrefix& prefix) const {
  if (prefix.reader && !prefix.reader->held().empty()) return false;
  return schema::is_whole(rules_of(prefix), prefix.readings);
}

std::optional<std::uint32_t> Follower::room_for_free_text(const ReplyPrefix& prefix) const {
  if (prefix.reader && !prefix.reader->is_in_text()) return std::nullopt;
  return schema::room_for_free_text(rules_of(prefix), prefix.readings);
}

bool Follower::match(ReplyPrefix& prefix, std::string_view json) const {
  for (const char byte : json) prefix.readings = schema::after_byte(rules_of(prefix), prefix.readings, byte);
  return !prefix.readings.empty();
}

bool Follower::follow(ReplyPrefix& prefix, const CallReader::Events& events) const {
  for (const CallReader::Event& event : events) {
    if (!follow(prefix, event)) return false;
  }
  return true;
}

bool Follower::follow(ReplyPrefix& prefix, const CallReader::Event& event) const {
  using Kind = CallReader::Event::Kind;
  const bool is_free = prefix.reader->demand() == CallReader::Demand::nothing;
  if (event.kind == Kind::content) return is_free || match(prefix, event.text);
  if (event.kind == Kind::call && event.tool->is_held) {
    prefix.in_call = true;
    std::string head = R"({"name":")";
    append_escaped(head, event.tool->name);
    return match(prefix, head + R"(","arguments":)");
  }
  if (!prefix.in_call) return true;
  if (event.kind == Kind::arguments) return match(prefix, event.text);
  if (event.kind != Kind::end_of_call) return true;
  if (!match(prefix, "}")) return false;
  if (is_free) {
    prefix.readings = schema::before_text();
    prefix.in_call = false;
  }
  return true;
}

}  // namespace quire::text
