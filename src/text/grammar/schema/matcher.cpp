#include "text/grammar/schema/matcher.h"

#include <algorithm>

#include "text/grammar/schema/record_order.h"

namespace quire::text::schema {
namespace {

using Expecting = Container::Expecting;

// White space is one space, or a line break and an indentation, so that a model cannot go on with it for ever.
constexpr std::uint8_t kMaxIndentation = 20;
constexpr std::uint8_t kNoMoreBlanks = kMaxIndentation + 1;

// Ambiguous recursive schemas double their readings at each level. Dropping the later ones only narrows the choice.
constexpr std::size_t kMaxOpenContainers = 2048;

// The place in `open` of the list in which the scalar that is being read must not come twice.
std::optional<std::size_t> distinct_list_around(const Rules& rules, const Reading& reading) {
  if (reading.open.empty()) return std::nullopt;
  const std::size_t innermost = reading.open.size() - 1;
  const Container& container = reading.open[innermost];
  if (const auto* list = rules[container.rule].as<ListRule>()) {
    const bool applies = list->distinct && (!list->is_object() || container.expecting == Expecting::colon);
    return applies ? std::optional(innermost) : std::nullopt;
  }
  const auto* list = innermost > 0 ? rules[reading.open[innermost - 1].rule].as<ListRule>() : nullptr;
  const bool applies = list != nullptr && list->distinct_property == container.position - 1;
  return applies ? std::optional(innermost - 1) : std::nullopt;
}

Taken taken_around(const Rules& rules, const Reading& reading) {
  const std::optional<std::size_t> list = distinct_list_around(rules, reading);
  return list ? Taken(reading.open[*list].taken) : Taken();
}

bool scalar_can_end(const Rules& rules, const Reading& reading) {
  const Rule& rule = rules[reading.scalar_rule];
  if (const auto* literal = std::get_if<LiteralState>(&reading.scalar))
    return literal->can_end(*rule.as<LiteralRule>());
  if (const auto* string = std::get_if<StringState>(&reading.scalar)) return string->can_end();
  return std::get<NumberState>(reading.scalar).can_end(*rule.as<NumberRule>(), taken_around(rules, reading));
}

// Collects what readings become after one byte.
class ByteStep {
 public:
  ByteStep(const Rules& rules, char byte) : rules_(rules), byte_(byte) {}

  Readings from(const Readings& readings) && {
    for (const Reading& reading : readings) {
      if (!reading.started) {
        start_value({.started = true}, 0);
      } else if (reading.scalar.index() != 0) {
        continue_scalar(reading);
      } else if (!reading.open.empty()) {
        continue_container(reading);
      }
    }
    std::sort(next_.begin(), next_.end());
    next_.erase(std::unique(next_.begin(), next_.end()), next_.end());
    return std::move(next_);
  }

 private:
  using Scalar = decltype(Reading::scalar);

  // Adds a copy for the caller to change.
  Reading& keep(const Reading& reading) {
    containers_ += 1 + reading.open.size();
    return containers_ > kMaxOpenContainers ? dropped_ = reading : next_.emplace_back(reading);
  }

  bool scalar_takes(Scalar& scalar, const Rule& rule, Taken taken) const {
    if (auto* literal = std::get_if<LiteralState>(&scalar)) return literal->take(*rule.as<LiteralRule>(), byte_, taken);
    if (auto* string = std::get_if<StringState>(&scalar)) return string->take(*rule.as<StringRule>(), byte_, taken);
    return std::get<NumberState>(scalar).take(*rule.as<NumberRule>(), byte_, taken);
  }

  bool fits(const Reading& reading, RuleId rule) const {
    return reading.open.size() + rules_[rule].nesting <= kMaxNesting;
  }

  bool may_start_value() const { return std::string_view("\"{[-0123456789tfn").find(byte_) != std::string_view::npos; }

  // `outer` already expects what follows the value.
  void start_value(const Reading& outer, RuleId value) {
    const bool distinct = distinct_list_around(rules_, outer).has_value();
    for (const RuleId id : rules_[value].leaves) {
      if (!fits(outer, id)) continue;
      const Rule& rule = rules_[id];
      const auto* list = rule.as<ListRule>();
      if (list != nullptr || rule.as<RecordRule>() != nullptr) {
        if (byte_ == (list != nullptr && !list->is_object() ? '[' : '{')) keep(outer).open.push_back({id});
        continue;
      }
      Scalar scalar = LiteralState{};
      if (rule.as<NumberRule>() != nullptr) scalar = NumberState{.distinct = distinct};
      if (rule.as<StringRule>() != nullptr) scalar = StringState{.distinct = distinct};
      if (!scalar_takes(scalar, rule, taken_around(rules_, outer))) continue;
      Reading& reading = keep(outer);
      reading.scalar_rule = id;
      reading.scalar = scalar;
    }
  }

  // A scalar ends at the first byte that it refuses.
  void continue_scalar(const Reading& reading) {
    Scalar scalar = reading.scalar;
    if (scalar_takes(scalar, rules_[reading.scalar_rule], taken_around(rules_, reading))) {
      keep(reading).scalar = scalar;
      return;
    }
    const bool may_follow = std::string_view(",:]} \n").find(byte_) != std::string_view::npos;
    if (!may_follow || reading.open.empty() || !scalar_can_end(rules_, reading)) return;
    Reading outer{.started = true, .open = reading.open};
    if (const std::optional<std::size_t> list = distinct_list_around(rules_, outer)) {
      const auto* literal = std::get_if<LiteralState>(&reading.scalar);
      const auto* string = std::get_if<StringState>(&reading.scalar);
      outer.open[*list].taken.push_back(literal != nullptr  ? literal->identity()
                                        : string != nullptr ? string->identity()
                                                            : std::get<NumberState>(reading.scalar).identity());
    }
    continue_container(outer);
  }

  void continue_container(const Reading& reading) {
    const Container& container = reading.open.back();
    const Expecting expecting = container.expecting;
    if (expecting == Expecting::rest_of_key) return continue_key(reading);
    if (byte_ == ' ' || byte_ == '\n' || byte_ == '\t') return take_blank(reading);
    if (byte_ == ',') {
      if (expecting == Expecting::comma_or_end && can_grow(reading)) expect(keep(reading), Expecting::entry);
    } else if (byte_ == ':') {
      if (expecting == Expecting::colon) expect(keep(reading), Expecting::value);
    } else if (byte_ == ']' || byte_ == '}') {
      const auto* list = rules_[container.rule].as<ListRule>();
      const bool is_due = expecting == Expecting::entry_or_end || expecting >= Expecting::comma_or_end;
      if (is_due && (byte_ == ']') == (list != nullptr && !list->is_object()) && can_close(container)) {
        keep(reading).open.pop_back();
      }
    } else if (may_start_value() && expecting == Expecting::value) {
      start_entry_value(reading);
    } else if (may_start_value() && expecting <= Expecting::entry && can_grow(reading)) {
      start_entry(reading);
    }
  }

  static void expect(Reading& reading, Expecting next) {
    reading.open.back().expecting = next;
    reading.open.back().blanks = 0;
  }

  void take_blank(const Reading& reading) {
    const Container& container = reading.open.back();
    const bool after_entry = container.expecting == Expecting::comma_or_end;
    if (container.expecting == Expecting::colon || (after_entry && !can_close(container))) return;
    std::uint8_t blanks = container.blanks + 1;
    if (container.blanks == 0) {
      if (byte_ == '\t' || (byte_ == '\n' && container.expecting == Expecting::value)) return;
      if (byte_ == ' ') blanks = kNoMoreBlanks;
    } else if (byte_ == '\n' || container.blanks == kNoMoreBlanks) {
      return;
    }
    Container& next = keep(reading).open.back();
    next.blanks = blanks;
    if (after_entry) next.expecting = Expecting::end;
  }

  bool can_close(const Container& container) const {
    if (const auto* list = rules_[container.rule].as<ListRule>()) return container.position >= list->min_size;
    return record_can_close(*rules_[container.rule].as<RecordRule>(), container);
  }

  bool can_grow(const Reading& reading) const {
    const Container& container = reading.open.back();
    const auto* list = rules_[container.rule].as<ListRule>();
    if (list == nullptr) return next_property(rules_, reading, "\"").has_value();
    const auto member_fits = [&](const auto& member) {
      return fits(reading, member.key) && fits(reading, member.value);
    };
    const bool entry_fits = list->is_object() ? std::ranges::any_of(list->members, member_fits)
                                              : fits(reading, list->item(container.position));
    return container.position < list->max_size && entry_fits &&
           (!list->distinct || values_left(rules_[list->distinct_scalar], container.taken) > 0);
  }

  void continue_key(const Reading& reading) {
    const Container& container = reading.open.back();
    const auto& properties = rules_[container.rule].as<RecordRule>()->properties;
    const auto found =
        next_property(rules_, reading, properties[container.position].key.substr(0, container.key_offset) + byte_);
    if (!found) return;
    Reading& next = keep(reading);
    const bool is_done = container.key_offset + 1 == properties[*found].key.size();
    expect(next, is_done ? Expecting::colon : Expecting::rest_of_key);
    next.open.back().position = *found;
    next.open.back().key_offset = is_done ? 0 : container.key_offset + 1;
  }

  void start_entry(const Reading& reading) {
    const auto* list = rules_[reading.open.back().rule].as<ListRule>();
    if (list == nullptr) return continue_key(reading);
    if (!list->is_object()) return start_entry_value(reading);
    Reading outer = reading;
    expect(outer, Expecting::colon);
    for (std::uint32_t member = 0; member < list->members.size(); ++member) {
      outer.open.back().member = member;
      if (fits(outer, list->members[member].value)) start_value(outer, list->members[member].key);
    }
  }

  void start_entry_value(Reading outer) {
    expect(outer, Expecting::comma_or_end);
    Container& container = outer.open.back();
    const auto* list = rules_[container.rule].as<ListRule>();
    if (list == nullptr) {
      const RuleId value = take_property(*rules_[container.rule].as<RecordRule>(), container);
      return start_value(outer, value);
    }
    const RuleId item = list->is_object() ? list->members[container.member].value : list->item(container.position);
    container.member = 0;
    // Counting stops where no limit depends on it, so that later items share their masks.
    if (list->max_size != kUnlimited ||
        container.position < std::max<std::size_t>(list->min_size, list->first_items.size())) {
      ++container.position;
    }
    start_value(outer, item);
  }

  const Rules& rules_;
  char byte_;
  Readings next_;
  Reading dropped_;
  std::size_t containers_ = 0;
};

}  // namespace

Readings after_byte(const Rules& rules, const Readings& readings, char byte) {
  return ByteStep(rules, byte).from(readings);
}

bool is_whole(const Rules& rules, const Readings& readings) {
  return std::ranges::any_of(readings, [&](const Reading& reading) {
    return reading.started && reading.open.empty() && (reading.scalar.index() == 0 || scalar_can_end(rules, reading));
  });
}

std::optional<std::uint32_t> room_for_free_text(const Rules& rules, const Readings& readings) {
  std::uint32_t room = 0;
  for (const Reading& reading : readings) {
    const auto* string = std::get_if<StringState>(&reading.scalar);
    if (string == nullptr || string->part != StringState::Part::body) return std::nullopt;
    const StringRule& rule = *rules[reading.scalar_rule].as<StringRule>();
    if (rule.pattern) return std::nullopt;
    // The last character that there is room for could make the string one that is taken.
    const bool holds_back = string->distinct && rule.max_length != kUnlimited;
    const std::uint32_t left = rule.max_length - string->length;
    if (holds_back && left <= 1) return std::nullopt;
    room = std::max(room, holds_back ? left - 1 : left);
  }
  return room;
}

std::size_t memory_of(const Readings& readings) {
  std::size_t bytes = readings.size() * sizeof(Reading);
  for (const Reading& reading : readings) {
    for (const Container& container : reading.open)
      bytes += sizeof(Container) + container.taken.size() * sizeof(Identity);
  }
  return bytes;
}

}  // namespace quire::text::schema
