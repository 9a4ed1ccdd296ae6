#include "text/grammar/follower.h"

#include <algorithm>

namespace quire::text {

std::size_t memory_of(const Progress& progress) {
  return schema::memory_of(progress.readings) + (progress.reader ? sizeof(CallReader) : 0);
}

bool Follower::advance(Progress& progress, std::string_view text) const {
  if (!progress.reader) return match(progress, text);
  CallReader::Events events;
  for (const char byte : text) {
    if (!progress.reader->take(byte, events)) return false;
  }
  return follow(progress, events);
}

std::optional<Progress> Follower::after(const Progress& progress, char byte) const {
  // Most bytes are refused, and plain JSON finds that without a copy of the readings.
  Progress next = progress.reader ? progress : Progress{schema::after_byte(value_rules, progress.readings, byte)};
  const bool fits = progress.reader ? advance(next, {&byte, 1}) : !next.readings.empty();
  if (!fits) return std::nullopt;
  return next;
}

bool Follower::can_rest(const Progress& progress) const {
  if (!progress.reader || !progress.reader->is_strict()) return true;
  const std::string& held = progress.reader->held();
  if (held.empty() && !progress.reader->awaits_marker()) return true;
  for (const std::string_view marker : progress.reader->markers()) {
    if (!marker.starts_with(held) || std::ranges::count(whole_markers, marker) > 0) continue;
    Progress next = progress;
    if (advance(next, marker.substr(held.size())) && can_rest(next)) return true;
  }
  if (held.empty()) return false;
  Progress next = progress;
  CallReader::Events events;
  return next.reader->flush(events) && follow(next, events);
}

bool Follower::is_whole(const Progress& progress) const {
  if (progress.reader && !progress.reader->held().empty()) return false;
  return schema::is_whole(rules_of(progress), progress.readings);
}

std::optional<std::uint32_t> Follower::room_for_free_text(const Progress& progress) const {
  if (progress.reader && !progress.reader->is_in_text()) return std::nullopt;
  return schema::room_for_free_text(rules_of(progress), progress.readings);
}

bool Follower::match(Progress& progress, std::string_view json) const {
  for (const char byte : json) progress.readings = schema::after_byte(rules_of(progress), progress.readings, byte);
  return !progress.readings.empty();
}

bool Follower::follow(Progress& progress, const CallReader::Events& events) const {
  for (const CallReader::Event& event : events) {
    if (!follow(progress, event)) return false;
  }
  return true;
}

bool Follower::follow(Progress& progress, const CallReader::Event& event) const {
  using Kind = CallReader::Event::Kind;
  const bool is_free = progress.reader->demand() == CallReader::Demand::nothing;
  if (event.kind == Kind::content) return is_free || match(progress, event.text);
  if (event.kind == Kind::call && event.tool->is_held) {
    progress.in_call = true;
    std::string head = R"({"name":")";
    append_escaped(head, event.tool->name);
    return match(progress, head + R"(","arguments":)");
  }
  if (!progress.in_call) return true;
  if (event.kind == Kind::arguments) return match(progress, event.text);
  if (event.kind != Kind::end_of_call) return true;
  if (!match(progress, "}")) return false;
  if (is_free) {
    progress.readings = schema::before_text();
    progress.in_call = false;
  }
  return true;
}

}  // namespace quire::text
