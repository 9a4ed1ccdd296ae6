#include "text/grammar/schema/record_order.h"

#include <algorithm>

namespace quire::text::schema {
namespace {

bool is_settled(const Container& container, std::uint32_t property) {
  return std::binary_search(container.taken.begin(), container.taken.end(), Identity{property});
}

void settle(Container& container, std::uint32_t property) {
  const auto place = std::lower_bound(container.taken.begin(), container.taken.end(), Identity{property});
  if (place == container.taken.end() || *place != property) container.taken.insert(place, property);
}

bool is_due(const RecordRule& record, const Container& container, std::uint32_t property) {
  return record.properties[property].required || is_settled(container, property);
}

}  // namespace

std::optional<std::uint32_t> next_property(const Rules& rules, const Reading& reading, std::string_view prefix) {
  const Container& container = reading.open.back();
  const RecordRule& record = *rules[container.rule].as<RecordRule>();
  const auto& properties = record.properties;
  const auto fits = [&](std::uint32_t i) {
    return reading.open.size() + rules[properties[i].value].nesting <= kMaxNesting;
  };
  const auto is_certain = [&](std::uint32_t i) { return properties[i].needs.empty() && fits(i); };

  // The most and the fewest properties that the record can end with, if it passes over all before the one in hand.
  std::uint32_t most = container.written;
  std::uint32_t fewest = container.written;
  if (container.written < record.min_size || record.max_size != kUnlimited) {
    for (std::uint32_t i = container.position; i < properties.size(); ++i) {
      if (is_certain(i)) ++most;
      if (properties[i].required) ++fewest;
    }
  }
  for (std::uint32_t i = container.position; i < properties.size(); ++i) {
    const auto can_be_met = [&](std::uint32_t need) { return need < i ? is_settled(container, need) : fits(need); };
    const bool has_enough = container.written >= record.min_size || most + (is_certain(i) ? 0 : 1) >= record.min_size;
    const bool has_room = properties[i].required || fewest < record.max_size;
    if (has_enough && has_room && properties[i].key.starts_with(prefix) && fits(i) &&
        std::ranges::all_of(properties[i].needs, can_be_met)) {
      return i;
    }
    if (is_due(record, container, i)) break;
    if (container.written < record.min_size && is_certain(i)) --most;
  }
  return std::nullopt;
}

RuleId take_property(const RecordRule& record, Container& container) {
  const RecordRule::Property& property = record.properties[container.position];
  if (property.is_needed) settle(container, container.position);
  for (const std::uint32_t need : property.needs) settle(container, need);
  if (container.written < record.min_size || record.max_size != kUnlimited) ++container.written;
  ++container.position;
  return property.value;
}

bool record_can_close(const RecordRule& record, const Container& container) {
  for (std::uint32_t i = container.position; i < record.properties.size(); ++i) {
    if (is_due(record, container, i)) return false;
  }
  return container.written >= record.min_size;
}

}  // namespace quire::text::schema
