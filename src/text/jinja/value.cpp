#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace quire::text::jinja {

void Budget::spend(std::size_t steps) {
  if (steps > left_) reject("it needs more than the limit of {} steps", kSteps);
  left_ -= steps;
}

void Budget::append(std::string& text, std::string_view more) {
  if (text.size() + more.size() > kMaxTextBytes) reject("a text grows beyond the limit of {} MiB", kMaxTextBytes >> 20);
  spend_bytes(more.size());
  text += more;
}

Value::Value() = default;
Value::Value(Undefined undefined) : data_(std::move(undefined)) {}
Value::Value(None none) : data_(none) {}
Value::Value(bool truth) : data_(truth) {}
Value::Value(std::int64_t integer) : data_(integer) {}
Value::Value(double real) : data_(real) {}
Value::Value(std::string text) : data_(std::make_shared<const std::string>(std::move(text))) {}
Value::Value(std::shared_ptr<const std::string> text) : data_(std::move(text)) {}
Value::Value(Namespace* space) : data_(space) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(List items, bool is_tuple) : is_tuple_(is_tuple) {
  for (const Value& item : items) contain(item);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict entries) {
  for (const auto& [key, value] : entries) {
    contain(key);
    contain(value);
  }
  data_ = std::make_shared<const Dict>(std::move(entries));
}

Value::Value(Loop loop) : data_(std::make_shared<const Loop>(std::move(loop))) {}

Value::Value(Function function) {
  if (function.self) contain(*function.self);
  data_ = std::make_shared<const Function>(std::move(function));
}

void Value::contain(const Value& part) {
  constexpr int kMaxValueDepth = 200;
  // A loop does not know the depth of its items.
  if (part.shared<Loop>() != nullptr) reject("'loop' cannot be put into a list or a dict");
  if (part.depth_ >= kMaxValueDepth) reject("a value nests deeper than the limit of {} levels", kMaxValueDepth);
  depth_ = std::max<std::int16_t>(depth_, part.depth_ + 1);
}

Value Value::from_json(const nlohmann::ordered_json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX) return json.get<double>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_array()) {
    List items;
    for (const auto& item : json) items.push_back(from_json(item));
    return items;
  }
  if (!json.is_object()) return None{};
  Dict entries;
  for (auto entry = json.begin(); entry != json.end(); ++entry) entries.emplace_back(entry.key(), from_json(*entry));
  return entries;
}

Value Value::undefined(std::string_view name) {
  constexpr std::size_t kLongestName = 64;
  return Undefined{name.size() > kLongestName ? nullptr : std::make_shared<const std::string>(name)};
}

std::optional<std::int64_t> Value::integer() const {
  if (const auto* truth = as<bool>()) return *truth ? 1 : 0;
  if (const auto* whole = as<std::int64_t>()) return *whole;
  return std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto* real = as<double>()) return *real;
  return integer();
}

bool Value::truthy() const {
  if (const auto amount = number()) return *amount != 0;
  if (const auto* text = string()) return !text->empty();
  if (const auto* items = list()) return !items->empty();
  if (const auto* entries = dict()) return !entries->empty();
  return !is_undefined() && !is_none();
}

std::string_view Value::type_name() const {
  constexpr std::array kNames{"Undefined", "NoneType", "bool",      "int",  "float",   "str",
                              "list",      "dict",     "Namespace", "loop", "function"};
  return is_tuple_ ? "tuple" : kNames[data_.index()];
}

void Value::require_defined() const {
  if (const auto* undefined = as<Undefined>())
    reject("'{}' is undefined", undefined->name ? *undefined->name : "value");
}

void Value::refuse(std::string_view expected) const {
  require_defined();
  reject("expected {}, not {}", expected, type_name());
}

const std::string& Value::require_string() const {
  if (string() == nullptr) refuse("a string");
  return *string();
}

std::int64_t Value::require_integer() const {
  const auto whole = integer();
  if (!whole) refuse("an integer");
  return *whole;
}

const Dict& Value::require_dict() const {
  if (dict() == nullptr) refuse("a mapping");
  return *dict();
}

const Value* Arguments::find(std::size_t position, std::string_view name) const {
  if (position < positional.size()) return &positional[position];
  for (const auto& [key, value] : named) {
    if (key == name) return &value;
  }
  return nullptr;
}

Value Arguments::get(std::size_t position, std::string_view name, const Value& absent) const {
  const Value* value = find(position, name);
  return value == nullptr ? absent : *value;
}

const Value& Arguments::require(std::size_t position, std::string_view name) const {
  const Value* value = find(position, name);
  if (value == nullptr) reject("the argument '{}' is missing", name);
  return *value;
}

}  // namespace quire::text::jinja
