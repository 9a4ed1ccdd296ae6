#include "text/schema/matcher.h"

#include <algorithm>

namespace quire::text::schema {
namespace {

using Expecting = Container::Expecting;

// White space is one space, or a line break and an indentation, so that a model cannot go on with it for ever.
constexpr std::uint8_t kMaxIndentation = 20;
constexpr std::uint8_t kNoMoreBlanks = kMaxIndentation + 1;

// Ambiguous recursive schemas double their readings at each level. Dropping the later ones only narrows the choice.
constexpr std::size_t kMaxOpenContainers = 2048;

Taken taken_around(const Rules& rules, const Reading& reading) {
  if (reading.open.empty()) return {};
  const Container& container = reading.open.back();
  const auto* list = rules[container.rule].as<ListRule>();
  const bool is_value_of_key = list != nullptr && list->key && container.expecting == Expecting::comma_or_end;
  return is_value_of_key ? Taken() : container.taken;
}

bool scalar_can_end(const Rules& rules, const Reading& reading) {
  const Rule& rule = rules[reading.scalar_rule];
  if (const auto* literal = std::get_if<LiteralState>(&reading.scalar))
    return literal->can_end(*rule.as<LiteralRule>());
  if (const auto* string = std::get_if<StringState>(&reading.scalar)) return string->can_end();
  return std::get<NumberState>(reading.scalar).can_end(*rule.as<NumberRule>(), taken_around(rules, reading));
}

// Collects what readings become after one byte.
class Step {
 public:
  Step(const Rules& rules, char byte) : rules_(rules), byte_(byte) {}

  Readings from(const Readings& readings) && {
    for (const Reading& reading : readings) {
      if (!reading.started) {
        start_value({.started = true}, 0, /*distinct=*/false);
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
  void start_value(const Reading& outer, RuleId value, bool distinct) {
    for (const RuleId id : rules_[value].leaves) {
      if (!fits(outer, id)) continue;
      const Rule& rule = rules_[id];
      const auto* list = rule.as<ListRule>();
      if (list != nullptr || rule.as<RecordRule>() != nullptr) {
        if (byte_ == (list != nullptr && !list->key ? '[' : '{')) keep(outer).open.push_back({id});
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
    Container& container = outer.open.back();
    const auto* list = rules_[container.rule].as<ListRule>();
    if (list != nullptr && list->distinct && (!list->key || container.expecting == Expecting::colon)) {
      const auto* literal = std::get_if<LiteralState>(&reading.scalar);
      const auto* string = std::get_if<StringState>(&reading.scalar);
      container.taken.push_back(literal != nullptr  ? literal->identity()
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
      if (is_due && (byte_ == ']') == (list != nullptr && !list->key) && can_close(container)) {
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
    const auto& properties = rules_[container.rule].as<RecordRule>()->properties;
    return std::none_of(properties.begin() + container.position, properties.end(), [](auto& p) { return p.required; });
  }

  bool can_grow(const Reading& reading) const {
    const Container& container = reading.open.back();
    const auto* list = rules_[container.rule].as<ListRule>();
    if (list == nullptr) return next_property(reading, "\"").has_value();
    const RuleId item = list->item(container.position);
    const RuleId first = list->key.value_or(item);
    return container.position < list->max_size && fits(reading, item) && fits(reading, first) &&
           (!list->distinct || values_left(rules_[rules_[first].leaves[0]], container.taken) > 0);
  }

  // The first property that may come next and whose key starts so. Optional ones can be passed over.
  std::optional<std::uint32_t> next_property(const Reading& reading, std::string_view prefix) const {
    const auto& properties = rules_[reading.open.back().rule].as<RecordRule>()->properties;
    for (std::uint32_t i = reading.open.back().position; i < properties.size(); ++i) {
      if (properties[i].key.starts_with(prefix) && fits(reading, properties[i].value)) return i;
      if (properties[i].required) break;
    }
    return std::nullopt;
  }

  void continue_key(const Reading& reading) {
    const Container& container = reading.open.back();
    const auto& properties = rules_[container.rule].as<RecordRule>()->properties;
    const auto found =
        next_property(reading, properties[container.position].key.substr(0, container.key_offset) + byte_);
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
    if (!list->key) return start_entry_value(reading);
    Reading outer = reading;
    expect(outer, Expecting::colon);
    start_value(outer, *list->key, list->distinct);
  }

  void start_entry_value(Reading outer) {
    expect(outer, Expecting::comma_or_end);
    Container& container = outer.open.back();
    const auto* list = rules_[container.rule].as<ListRule>();
    if (list == nullptr) {
      const RuleId value = rules_[container.rule].as<RecordRule>()->properties[container.position++].value;
      return start_value(outer, value, /*distinct=*/false);
    }
    const RuleId item = list->item(container.position);
    // Counting stops where no limit depends on it, so that later items share their masks.
    if (list->max_size != kUnlimited ||
        container.position < std::max<std::size_t>(list->min_size, list->first_items.size())) {
      ++container.position;
    }
    start_value(outer, item, list->distinct && !list->key);
  }

  const Rules& rules_;
  char byte_;
  Readings next_;
  Reading dropped_;
  std::size_t containers_ = 0;
};

}  // namespace

Readings after_byte(const Rules& rules, const Readings& readings, char byte) {
  return Step(rules, byte).from(readings);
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
    room = std::max(room, rule.max_length - string->length);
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
