#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/utf8.h"

namespace quire::text::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view operation, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  reject("'{}' is not supported between {} and {}", operation, left.type_name(), right.type_name());
}

bool holds(const Value& container, const Value& item, Budget& budget) {
  if (const auto* text = container.string()) {
    budget.spend_bytes(text->size());
    return find_text(*text, item.require_string()) != std::string_view::npos;
  }
  if (const auto* entries = container.dict()) return find_key(*entries, item, budget) != nullptr;
  return std::ranges::any_of(items_of(container, budget), [&](auto& other) { return equal(other, item, budget); });
}

Value calculate_real(std::string_view operation, double left, double right) {
  if (operation == "+") return left + right;
  if (operation == "-") return left - right;
  if (operation == "*") return left * right;
  if (operation == "**") return std::pow(left, right);
  if (right == 0) reject("division by zero");
  if (operation == "/") return left / right;
  const double quotient = std::floor(left / right);
  return operation == "//" ? quotient : left - quotient * right;
}

Value calculate_whole(std::string_view operation, std::int64_t left, std::int64_t right) {
  std::int64_t result = 1;
  bool overflow = false;
  if (operation == "+") {
    overflow = __builtin_add_overflow(left, right, &result);
  } else if (operation == "-") {
    overflow = __builtin_sub_overflow(left, right, &result);
  } else if (operation == "*") {
    overflow = __builtin_mul_overflow(left, right, &result);
  } else if (operation == "**" && right >= 0 && right < 64) {
    for (int i = 0; i < right && !overflow; ++i) overflow = __builtin_mul_overflow(result, left, &result);
  } else if (operation == "**" || operation == "/" || right == 0 || left == INT64_MIN) {
    return calculate_real(operation, static_cast<double>(left), static_cast<double>(right));
  } else {
    const bool round_down = left % right != 0 && (left < 0) != (right < 0);
    result = operation == "//" ? left / right - (round_down ? 1 : 0) : left % right + (round_down ? right : 0);
  }
  if (overflow) reject("an integer overflows 64 bits");
  return result;
}

// Joins two strings or two lists, `times` over.
Value join_sequences(const Value& left, const Value* right, std::int64_t times, Budget& budget) {
  std::string text;
  List items;
  for (std::int64_t i = 0; i < times; ++i) {
    for (const Value* part : {&left, right}) {
      if (part == nullptr) continue;
      if (const auto* list = part->list()) {
        budget.spend(1 + list->size());
        items.insert(items.end(), list->begin(), list->end());
      } else {
        budget.append(text, part->require_string());
      }
    }
  }
  return left.list() != nullptr ? Value(std::move(items), left.is_tuple()) : Value(std::move(text));
}

// Where each character starts, and the text ends.
std::vector<std::uint32_t> character_bounds(std::string_view text, Budget& budget) {
  budget.spend_bytes(text.size() * sizeof(std::uint32_t));
  std::vector<std::uint32_t> bounds;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || !is_continuation(text[at])) bounds.push_back(static_cast<std::uint32_t>(at));
  }
  return bounds;
}

Value loop_attribute(const Loop& loop, std::string_view name) {
  const std::int64_t length = std::ssize(*loop.items);
  if (name == "index0") return loop.index;
  if (name == "index") return loop.index + 1;
  if (name == "first") return loop.index == 0;
  if (name == "last") return loop.index + 1 == length;
  if (name == "length") return length;
  if (name == "revindex") return length - loop.index;
  if (name == "revindex0") return length - loop.index - 1;
  if (name == "previtem") return loop.index > 0 ? (*loop.items)[loop.index - 1] : Value::undefined(name);
  if (name == "nextitem") return loop.index + 1 < length ? (*loop.items)[loop.index + 1] : Value::undefined(name);
  reject("loop.{} is not supported", name);
}

}  // namespace

bool equal(const Value& left, const Value& right, Budget& budget) {
  budget.spend(1);
  if (left.integer() && right.integer()) return left.integer() == right.integer();
  if (left.number() && right.number()) return left.number() == right.number();
  if (left.type_name() != right.type_name()) return false;
  if (const auto* text = left.string()) {
    if (text->size() == right.string()->size()) budget.spend(text->size() / Budget::kBytesPerStep);
    return *text == *right.string();
  }
  if (const auto* items = left.list()) {
    return std::ranges::equal(*items, *right.list(), [&](auto& a, auto& b) { return equal(a, b, budget); });
  }
  if (const auto* entries = left.dict()) {
    return entries->size() == right.dict()->size() && std::ranges::all_of(*entries, [&](const auto& entry) {
             const Value* other = find_key(*right.dict(), entry.first, budget);
             return other != nullptr && equal(entry.second, *other, budget);
           });
  }
  if (const auto* space = left.as<Namespace*>()) return *space == *right.as<Namespace*>();
  return left.is_none() || left.is_undefined();
}

bool less(const Value& left, const Value& right, Budget& budget) {
  budget.spend(1);
  if (left.integer() && right.integer()) return left.integer() < right.integer();
  if (left.number() && right.number()) return left.number() < right.number();
  if (left.string() != nullptr && right.string() != nullptr) {
    budget.spend_bytes(left.string()->size());
    return *left.string() < *right.string();
  }
  if (left.list() == nullptr || right.list() == nullptr) refuse_operands("<", left, right);
  const auto [a, b] =
      std::ranges::mismatch(*left.list(), *right.list(), [&](auto& x, auto& y) { return equal(x, y, budget); });
  return b != right.list()->end() && (a == left.list()->end() || less(*a, *b, budget));
}

bool compare(std::string_view relation, const Value& left, const Value& right, Budget& budget) {
  if (relation == "==" || relation == "!=") return equal(left, right, budget) == (relation == "==");
  if (relation.ends_with("in")) return holds(right, left, budget) == (relation == "in");
  const bool strictly = relation.front() == '<' ? less(left, right, budget) : less(right, left, budget);
  return strictly || (relation.ends_with('=') && equal(left, right, budget));
}

Value calculate(std::string_view operation, const Value& left, const Value& right, Budget& budget) {
  if (operation == "~") return calculate("+", to_text(left, budget), to_text(right, budget), budget);
  if (left.integer() && right.integer()) {
    return calculate_whole(operation, left.require_integer(), right.require_integer());
  }
  if (const auto a = left.number(), b = right.number(); a && b) return calculate_real(operation, *a, *b);
  const auto is_sequence = [](const Value& value) { return value.string() != nullptr || value.list() != nullptr; };
  if (operation == "+" && is_sequence(left) && left.type_name() == right.type_name()) {
    return join_sequences(left, &right, 1, budget);
  }
  if (operation == "*" && is_sequence(left)) return join_sequences(left, nullptr, right.require_integer(), budget);
  if (operation == "*" && is_sequence(right)) return join_sequences(right, nullptr, left.require_integer(), budget);
  refuse_operands(operation, left, right);
}

const Value* find_key(const Dict& entries, const Value& key, Budget& budget) {
  for (const auto& [other, value] : entries) {
    if (equal(other, key, budget)) return &value;
  }
  return nullptr;
}

void set_key(Dict& entries, const Value& key, Value value, Budget& budget) {
  const auto entry = std::ranges::find_if(entries, [&](auto& other) { return equal(other.first, key, budget); });
  if (entry == entries.end()) {
    entries.emplace_back(key, std::move(value));
  } else {
    entry->second = std::move(value);
  }
}

List items_of(const Value& value, Budget& budget) {
  List items;
  if (const auto* list = value.list()) {
    budget.spend(list->size());
    items = *list;
  } else if (const auto* entries = value.dict()) {
    budget.spend(entries->size());
    for (const auto& entry : *entries) items.push_back(entry.first);
  } else if (const auto* text = value.string()) {
    budget.spend(4 * text->size());
    for (std::size_t at = 0; at < text->size(); at += items.back().string()->size()) {
      items.emplace_back(text->substr(at, first_character(std::string_view(*text).substr(at)).size));
    }
  } else if (!value.is_undefined()) {
    reject("a value of type {} is not iterable", value.type_name());
  }
  return items;
}

List pairs_of(const Dict& entries, Budget& budget) {
  budget.spend(4 * entries.size());
  List pairs;
  pairs.reserve(entries.size());
  for (const auto& [key, value] : entries) pairs.emplace_back(List{key, value}, /*is_tuple=*/true);
  return pairs;
}

Value attribute(const Value& object, const Value& name, Budget& budget) {
  object.require_defined();
  const std::string& text = name.require_string();
  if (const auto* loop = object.as<std::shared_ptr<const Loop>>()) return loop_attribute(**loop, text);
  if (const auto* space = object.as<Namespace*>()) {
    if (const auto found = (*space)->find(text); found != (*space)->end()) return found->second;
  }
  if (std::optional<Value> method = find_method(object, text)) return *method;
  const Value* entry = object.dict() != nullptr ? find_key(*object.dict(), name, budget) : nullptr;
  return entry != nullptr ? *entry : Undefined{*name.as<std::shared_ptr<const std::string>>()};
}

Value subscript(const Value& object, const Value& key, Budget& budget) {
  object.require_defined();
  if (const Value* entry = object.dict() != nullptr ? find_key(*object.dict(), key, budget) : nullptr) return *entry;
  if (key.string() != nullptr) return attribute(object, key, budget);
  const std::optional<std::int64_t> index = key.integer();
  if (!index) return {};
  if (const auto* items = object.list()) {
    const std::int64_t at = *index < 0 ? *index + std::ssize(*items) : *index;
    if (at >= 0 && at < std::ssize(*items)) return (*items)[at];
  } else if (object.string() != nullptr && *index < INT64_MAX) {
    Value character = slice(object, key, *index == -1 ? Value(None{}) : Value(*index + 1), None{}, budget);
    if (character.truthy()) return character;
  }
  return Value::undefined(fmt::format("item {}", *index));
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget) {
  const List* items = object.list();
  const std::string_view text = items != nullptr ? std::string_view() : object.require_string();
  const std::vector<std::uint32_t> bounds = character_bounds(text, budget);
  const std::int64_t length = items != nullptr ? std::ssize(*items) : std::ssize(bounds) - 1;
  const std::int64_t stride = step.is_none() ? 1 : std::clamp(step.require_integer(), -length - 1, length + 1);
  if (stride == 0) reject("a slice's step cannot be zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const auto position = [&](const Value& bound, bool at_far_end) {
    if (bound.is_none()) return at_far_end ? lowest + length : lowest;
    const std::int64_t index = bound.require_integer();
    return std::clamp(index < 0 ? index + length : index, lowest, lowest + length);
  };
  const std::int64_t end = position(stop, stride > 0);
  List taken;
  std::string characters;
  for (std::int64_t i = position(start, stride < 0); stride > 0 ? i < end : i > end; i += stride) {
    if (items != nullptr) {
      taken.push_back((*items)[i]);
    } else {
      characters += text.substr(bounds[i], bounds[i + 1] - bounds[i]);
    }
  }
  budget.spend(taken.size());
  return items != nullptr ? Value(std::move(taken), object.is_tuple()) : Value(std::move(characters));
}

}  // namespace quire::text::jinja
