// Jinja's filters and tests.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/utf8.h"

namespace quire::text::jinja {
namespace {

Value as_string_method(std::string_view method, const CallArguments& call) {
  return call_method(method, {to_text(call.self, call.budget), call.arguments, call.budget});
}

Arguments arguments_after(std::size_t count, const Arguments& arguments) {
  if (arguments.positional.size() < count) reject("an argument is missing");
  return {List(arguments.positional.begin() + static_cast<std::ptrdiff_t>(count), arguments.positional.end()),
          arguments.named};
}

// `path` is none, an index, or names joined by dots. `absent`, unless it is none, stands in for each missing step.
Value follow_path(Value item, const Value& path, Budget& budget, const Value& absent = None{}) {
  if (path.is_none()) return item;
  const Value names =
      path.string() != nullptr ? call_method("split", {path, {{std::string(".")}}, budget}) : Value(List{path});
  for (const Value& name : *names.list()) {
    item = subscript(item, name, budget);
    if (item.is_undefined() && !absent.is_none()) item = absent;
  }
  return item;
}

Value length_filter(const CallArguments& call) {
  if (const auto* items = call.self.list()) return std::ssize(*items);
  const auto* text = call.self.string();
  if (text == nullptr) return std::ssize(items_of(call.self, call.budget));
  call.budget.spend_bytes(text->size());
  return static_cast<std::int64_t>(count_characters(*text));
}

Value default_filter(const CallArguments& call) {
  const bool absent = call.self.is_undefined() || (call.arguments.get(1, "boolean").truthy() && !call.self.truthy());
  return absent ? call.arguments.get(0, "default_value", std::string()) : call.self;
}

std::string indentation(const Value& width, Budget& budget) {
  return to_text(width.string() != nullptr ? width : calculate("*", std::string(" "), width, budget), budget);
}

// transformers' own, which takes the arguments of json.dumps() and escapes no HTML.
Value tojson_filter(const CallArguments& call) {
  JsonStyle style{.sort_keys = call.arguments.get(3, "sort_keys").truthy(),
                  .ensure_ascii = call.arguments.get(0, "ensure_ascii").truthy()};
  if (const Value indent = call.arguments.get(1, "indent"); !indent.is_none()) {
    style.indent = indentation(indent, call.budget);
    style.item_separator.pop_back();  // no space before a line break
  }
  if (const Value separators = call.arguments.get(2, "separators"); !separators.is_none()) {
    style.item_separator = subscript(separators, std::int64_t{0}, call.budget).require_string();
    style.key_separator = subscript(separators, std::int64_t{1}, call.budget).require_string();
  }
  return to_json_text(call.self, style, call.budget);
}

Value join_filter(const CallArguments& call) {
  List parts = items_of(call.self, call.budget);
  for (Value& part : parts) {
    part = to_text(follow_path(part, call.arguments.get(1, "attribute"), call.budget), call.budget);
  }
  const Value separator = to_text(call.arguments.get(0, "d", std::string()), call.budget);
  return call_method("join", {separator, {{Value(std::move(parts))}}, call.budget});
}

Value indent_filter(const CallArguments& call) {
  const std::string indent = indentation(call.arguments.get(0, "width", std::int64_t{4}), call.budget);
  const Value lines = call_method("splitlines", {call.self.require_string() + "\n", {}, call.budget});
  std::string text;
  for (const Value& line : *lines.list()) {
    const bool is_first = &line == &lines.list()->front();
    if (!is_first) text += '\n';
    if (is_first ? call.arguments.get(1, "first").truthy() : line.truthy() || call.arguments.get(2, "blank").truthy()) {
      call.budget.append(text, indent);
    }
    call.budget.append(text, line.require_string());
  }
  return text;
}

template <bool kKeep, bool kByAttribute>
Value select_filter(const CallArguments& call) {
  List chosen;
  if (!call.self.truthy()) return chosen;
  constexpr std::size_t kTestAt = kByAttribute ? 1 : 0;
  const Value path = kByAttribute ? call.arguments.require(0, "attribute") : None{};
  const Value* test = call.arguments.find(kTestAt, "");
  const Arguments rest = test != nullptr ? arguments_after(kTestAt + 1, call.arguments) : Arguments{};
  for (const Value& item : items_of(call.self, call.budget)) {
    const Value judged = follow_path(item, path, call.budget);
    const bool passes =
        test != nullptr ? apply_test(test->require_string(), {judged, rest, call.budget}) : judged.truthy();
    if (passes == kKeep) chosen.push_back(item);
  }
  return chosen;
}

Value map_filter(const CallArguments& call) {
  if (!call.self.truthy()) return List{};
  List items = items_of(call.self, call.budget);
  for (Value& item : items) {
    if (call.arguments.positional.empty()) {
      item = follow_path(item, call.arguments.require(0, "attribute"), call.budget, call.arguments.get(0, "default"));
    } else {
      const std::string& filter = call.arguments.positional[0].require_string();
      if (filter == "map") reject("map cannot apply itself");
      call.budget.spend(call.arguments.positional.size());
      item = apply_filter(filter, {item, arguments_after(1, call.arguments), call.budget});
    }
  }
  return items;
}

Value sort_key(const Value& item, const Value& path, bool case_sensitive, Budget& budget) {
  const Value key = follow_path(item, path, budget);
  return case_sensitive || key.string() == nullptr ? key : call_method("lower", {key, {}, budget});
}

List sorted_by(List items, const Value& path, bool case_sensitive, bool reverse, Budget& budget) {
  Dict keyed;
  keyed.reserve(items.size());
  for (const Value& item : items) keyed.emplace_back(sort_key(item, path, case_sensitive, budget), item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return reverse ? less(b.first, a.first, budget) : less(a.first, b.first, budget);
  });
  std::ranges::transform(keyed, items.begin(), &Dict::value_type::second);
  return items;
}

Value sort_filter(const CallArguments& call) {
  return sorted_by(items_of(call.self, call.budget), call.arguments.get(2, "attribute"),
                   call.arguments.get(1, "case_sensitive").truthy(), call.arguments.get(0, "reverse").truthy(),
                   call.budget);
}

Value dictsort_filter(const CallArguments& call) {
  const bool by_value = call.arguments.get(1, "by", std::string("key")).require_string() == "value";
  return sorted_by(pairs_of(call.self.require_dict(), call.budget), by_value,
                   call.arguments.get(0, "case_sensitive").truthy(), call.arguments.get(2, "reverse").truthy(),
                   call.budget);
}

template <bool kLargest>
Value extreme_filter(const CallArguments& call) {
  const List items = sorted_by(items_of(call.self, call.budget), call.arguments.get(1, "attribute"),
                               call.arguments.get(0, "case_sensitive").truthy(), kLargest, call.budget);
  return items.empty() ? Value() : items.front();
}

Value unique_filter(const CallArguments& call) {
  Dict seen;
  List kept;
  for (const Value& item : items_of(call.self, call.budget)) {
    const bool case_sensitive = call.arguments.get(0, "case_sensitive").truthy();
    set_key(seen, sort_key(item, call.arguments.get(1, "attribute"), case_sensitive, call.budget), {}, call.budget);
    if (seen.size() > kept.size()) kept.push_back(item);
  }
  return kept;
}

Value sum_filter(const CallArguments& call) {
  Value total = call.arguments.get(1, "start", std::int64_t{0});
  for (const Value& item : items_of(call.self, call.budget)) {
    total = calculate("+", total, follow_path(item, call.arguments.get(0, "attribute"), call.budget), call.budget);
  }
  return total;
}

std::optional<double> as_number(const CallArguments& call) {
  call.self.require_defined();
  if (call.self.string() == nullptr) return call.self.number();
  call.budget.spend_bytes(call.self.string()->size());
  const std::string_view text = strip(*call.self.string(), true, true);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

Value int_filter(const CallArguments& call) {
  if (const auto whole = call.self.integer()) return *whole;
  const std::optional<double> number = as_number(call);
  if (number && std::abs(*number) < 0x1p63) return static_cast<std::int64_t>(*number);
  return call.arguments.get(0, "default", std::int64_t{0});
}

Value float_filter(const CallArguments& call) {
  const std::optional<double> number = as_number(call);
  return number ? Value(*number) : call.arguments.get(0, "default", 0.0);
}

template <std::int64_t kIndex>
Value end_item_filter(const CallArguments& call) {
  return subscript(items_of(call.self, call.budget), kIndex, call.budget);
}

constexpr Builtin kFilters[] = {
    {"trim", [](const CallArguments& call) { return as_string_method("strip", call); }},
    {"tojson", tojson_filter},
    {"length", length_filter},
    {"count", length_filter},
    {"default", default_filter},
    {"d", default_filter},
    {"string", [](const CallArguments& call) -> Value { return to_text(call.self, call.budget); }},
    {"safe", [](const CallArguments& call) -> Value { return to_text(call.self, call.budget); }},
    {"int", int_filter},
    {"float", float_filter},
    {"abs",
     [](const CallArguments& call) {
       return calculate("*", call.self, std::int64_t{less(call.self, 0.0, call.budget) ? -1 : 1}, call.budget);
     }},
    {"lower", [](const CallArguments& call) { return as_string_method("lower", call); }},
    {"upper", [](const CallArguments& call) { return as_string_method("upper", call); }},
    {"capitalize", [](const CallArguments& call) { return as_string_method("capitalize", call); }},
    {"title", [](const CallArguments& call) { return as_string_method("title", call); }},
    {"replace", [](const CallArguments& call) { return as_string_method("replace", call); }},
    {"indent", indent_filter},
    {"join", join_filter},
    {"list", [](const CallArguments& call) -> Value { return items_of(call.self, call.budget); }},
    {"items",
     [](const CallArguments& call) -> Value {
       return call.self.is_undefined() ? List{} : pairs_of(call.self.require_dict(), call.budget);
     }},
    {"first", end_item_filter<0>},
    {"last", end_item_filter<-1>},
    {"reverse",
     [](const CallArguments& call) {
       const Value whole = call.self.string() != nullptr ? call.self : items_of(call.self, call.budget);
       return slice(whole, None{}, None{}, std::int64_t{-1}, call.budget);
     }},
    {"select", select_filter<true, false>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<false, true>},
    {"map", map_filter},
    {"sort", sort_filter},
    {"dictsort", dictsort_filter},
    {"unique", unique_filter},
    {"min", extreme_filter<false>},
    {"max", extreme_filter<true>},
    {"sum", sum_filter},
};

constexpr std::pair<std::string_view, std::string_view> kRelationTests[] = {
    {"equalto", "=="}, {"eq", "=="},      {"==", "=="},         {"ne", "!="}, {"!=", "!="}, {"in", "in"},
    {"lt", "<"},       {"lessthan", "<"}, {"<", "<"},           {"le", "<="}, {"<=", "<="}, {"gt", ">"},
    {">", ">"},        {"ge", ">="},      {"greaterthan", ">"}, {">=", ">="},
};

}  // namespace

Value apply_filter(std::string_view name, const CallArguments& call) {
  const Builtin* filter = std::ranges::find(kFilters, name, &Builtin::name);
  if (filter == std::end(kFilters)) reject("the filter '{}' is not supported", name);
  return filter->run(call);
}

bool apply_test(std::string_view name, const CallArguments& call) {
  const Value& value = call.self;
  const std::string_view type = value.type_name();
  if (name == "defined") return !value.is_undefined();
  if (name == "undefined") return value.is_undefined();
  if (name == "none") return value.is_none();
  if (name == "string") return type == "str";
  if (name == "mapping") return type == "dict";
  if (name == "boolean") return type == "bool";
  if (name == "integer") return type == "int";
  if (name == "float") return type == "float";
  if (name == "callable") return type == "function";
  if (name == "number") return value.number().has_value();
  if (name == "true" || name == "false") return type == "bool" && value.truthy() == (name == "true");
  if (name == "iterable" || name == "sequence") {
    return value.list() != nullptr || type == "str" || type == "dict" || value.is_undefined();
  }
  if (name == "odd" || name == "even") return (value.require_integer() % 2 == 0) == (name == "even");
  const auto other = [&]() -> const Value& { return call.arguments.require(0, "other"); };
  if (name == "divisibleby") return !calculate("%", value, other(), call.budget).truthy();
  if (name == "sameas") return type == other().type_name() && equal(value, other(), call.budget);
  for (const auto& [spelling, relation] : kRelationTests) {
    if (name == spelling) return compare(relation, value, other(), call.budget);
  }
  reject("the test '{}' is not supported", name);
}

}  // namespace quire::text::jinja
