// The methods of Python's str and dict.
#include <utf8proc.h>

#include <algorithm>
#include <span>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/utf8.h"

namespace quire::text::jinja {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_python_space(char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }

std::string_view text_of(const CallArguments& call) {
  call.budget.spend_bytes(call.self.require_string().size());
  return call.self.require_string();
}

const std::string& only_string_argument(const CallArguments& call) {
  if (call.arguments.positional.size() > 1) reject("string methods do not support start and end");
  return call.arguments.require(0, "text").require_string();
}

template <bool kLeft, bool kRight>
Value strip_method(const CallArguments& call) {
  const Value characters = call.arguments.get(0, "chars");
  const std::string* set = characters.is_none() ? nullptr : &characters.require_string();
  if (set != nullptr) call.budget.spend_bytes(set->size() * call.self.require_string().size() / 8);
  return std::string(strip(text_of(call), kLeft, kRight, set));
}

template <bool kAtStart>
Value affix_method(const CallArguments& call) {
  const std::string_view text = call.self.require_string();
  const Value& wanted = call.arguments.require(0, "prefix");
  return std::ranges::any_of(wanted.is_tuple() ? *wanted.list() : List{only_string_argument(call)}, [&](auto& item) {
    const std::string& affix = item.require_string();
    call.budget.spend_bytes(affix.size());
    return kAtStart ? text.starts_with(affix) : text.ends_with(affix);
  });
}

// A negative `most` sets no limit on the cuts.
List split_at(std::string_view text, std::string_view separator, std::int64_t most, Budget& budget) {
  if (separator.empty()) reject("the separator is empty");
  List parts;
  for (std::size_t at = 0; std::ssize(parts) != most && (at = find_text(text, separator)) != kNowhere;) {
    budget.spend(4);
    parts.emplace_back(std::string(text.substr(0, at)));
    text.remove_prefix(at + separator.size());
  }
  parts.emplace_back(std::string(text));
  return parts;
}

List split_words(std::string_view text, std::int64_t most, Budget& budget) {
  List words;
  while (!(text = strip(text, true, false)).empty()) {
    std::size_t end = std::ssize(words) == most ? text.size() : 0;
    while (end < text.size() && !is_python_space(first_character(text.substr(end)).code)) ++end;
    budget.spend(4);
    words.emplace_back(std::string(text.substr(0, end)));
    text.remove_prefix(end);
  }
  return words;
}

Value split_method(const CallArguments& call) {
  const Value separator = call.arguments.get(0, "sep");
  const std::int64_t most = call.arguments.get(1, "maxsplit", std::int64_t{-1}).require_integer();
  if (separator.is_none()) return split_words(text_of(call), most, call.budget);
  return split_at(text_of(call), separator.require_string(), most, call.budget);
}

Value rsplit_method(const CallArguments& call) {
  const auto reversed = [&](const Value& value) {
    return value.is_none() ? value : slice(value, None{}, None{}, std::int64_t{-1}, call.budget);
  };
  const Arguments mirrored{
      {reversed(call.arguments.get(0, "sep")), call.arguments.get(1, "maxsplit", std::int64_t{-1})}};
  List parts = items_of(reversed(split_method({reversed(call.self), mirrored, call.budget})), call.budget);
  std::ranges::transform(parts, parts.begin(), reversed);
  return parts;
}

std::string join_strings(const List& parts, std::string_view separator, Budget& budget) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) budget.append(text, separator);
    budget.append(text, parts[i].require_string());
  }
  return text;
}

Value replace_method(const CallArguments& call) {
  const Value most = call.arguments.get(2, "count");
  const List parts = split_at(text_of(call), call.arguments.require(0, "old").require_string(),
                              most.is_none() ? -1 : most.require_integer(), call.budget);
  return join_strings(parts, call.arguments.require(1, "new").require_string(), call.budget);
}

Value splitlines_method(const CallArguments& call) {
  const std::string text = replace_all(replace_all(text_of(call), "\r\n", "\n"), "\r", "\n");
  List lines = split_at(text, "\n", -1, call.budget);
  if (!lines.back().truthy()) lines.pop_back();
  return lines;
}

// Only the fields {} and {0}.
Value format_method(const CallArguments& call) {
  std::string result;
  std::size_t next = 0;
  for (std::string_view text = text_of(call); !text.empty();) {
    std::size_t taken = std::min(text.find_first_of("{}"), text.size());
    if (taken > 0) {
      call.budget.append(result, text.substr(0, taken));
    } else if (text.starts_with("{{") || text.starts_with("}}")) {
      call.budget.append(result, text.substr(0, 1));
      taken = 2;
    } else {
      const bool numbered = text.size() > 2 && text[0] == '{' && text[1] >= '0' && text[1] <= '9' && text[2] == '}';
      if (!numbered && !text.starts_with("{}")) reject("format() supports only the fields {{}} and {{0}}");
      const Value& field = call.arguments.require(numbered ? text[1] - '0' : next, "field");
      if (!numbered) ++next;
      call.budget.append(result, to_text(field, call.budget));
      taken = numbered ? 3 : 2;
    }
    text.remove_prefix(taken);
  }
  return result;
}

enum class Capitals { none, all, first, each_word };

template <Capitals kCapitals>
Value case_method(const CallArguments& call) {
  std::string result;
  bool starts_word = true;
  call.budget.spend(call.self.require_string().size() / 4);
  for (std::string_view text = text_of(call); !text.empty();) {
    const auto [character, size] = first_character(text);
    const auto code = static_cast<utf8proc_int32_t>(character);
    const bool capital = kCapitals == Capitals::all || (kCapitals != Capitals::none && starts_word);
    append_character(result, capital ? utf8proc_toupper(code) : utf8proc_tolower(code));
    starts_word = kCapitals == Capitals::each_word && utf8proc_toupper(code) == utf8proc_tolower(code);
    text.remove_prefix(size);
  }
  return result;
}

Value character_index(std::string_view text, std::size_t offset) {
  return offset == kNowhere ? -1 : static_cast<std::int64_t>(count_characters(text.substr(0, offset)));
}

constexpr Builtin kStringMethods[] = {
    {"strip", strip_method<true, true>},
    {"lstrip", strip_method<true, false>},
    {"rstrip", strip_method<false, true>},
    {"startswith", affix_method<true>},
    {"endswith", affix_method<false>},
    {"split", split_method},
    {"rsplit", rsplit_method},
    {"splitlines", splitlines_method},
    {"replace", replace_method},
    {"format", format_method},
    {"lower", case_method<Capitals::none>},
    {"upper", case_method<Capitals::all>},
    {"capitalize", case_method<Capitals::first>},
    {"title", case_method<Capitals::each_word>},
    {"join",
     [](const CallArguments& call) -> Value {
       return join_strings(items_of(call.arguments.require(0, "items"), call.budget), text_of(call), call.budget);
     }},
    {"find",
     [](const CallArguments& call) {
       return character_index(text_of(call), find_text(text_of(call), only_string_argument(call)));
     }},
    {"count",
     [](const CallArguments& call) -> Value {
       return std::ssize(split_at(text_of(call), only_string_argument(call), -1, call.budget)) - 1;
     }},
};

constexpr Builtin kDictMethods[] = {
    {"items", [](const CallArguments& call) -> Value { return pairs_of(call.self.require_dict(), call.budget); }},
    {"keys", [](const CallArguments& call) -> Value { return items_of(call.self, call.budget); }},
    {"values",
     [](const CallArguments& call) -> Value {
       List values;
       for (const auto& entry : call.self.require_dict()) values.push_back(entry.second);
       call.budget.spend(values.size());
       return values;
     }},
    {"get",
     [](const CallArguments& call) {
       const Value* found = find_key(call.self.require_dict(), call.arguments.require(0, "key"), call.budget);
       return found != nullptr ? *found : call.arguments.get(1, "default");
     }},
};

const Builtin* method_named(const Value& object, std::string_view name) {
  std::span<const Builtin> methods;
  if (object.string() != nullptr) methods = kStringMethods;
  if (object.dict() != nullptr) methods = kDictMethods;
  const auto found = std::ranges::find(methods, name, &Builtin::name);
  return found == methods.end() ? nullptr : &*found;
}

}  // namespace

std::string_view strip(std::string_view text, bool left, bool right, const std::string* characters) {
  const auto unwanted = [&](std::string_view character) {
    return characters != nullptr ? characters->find(character) != kNowhere
                                 : is_python_space(first_character(character).code);
  };
  while (left && !text.empty() && unwanted(text.substr(0, first_character(text).size))) {
    text.remove_prefix(first_character(text).size);
  }
  while (right && !text.empty() && unwanted(text.substr(text.size() - last_character(text).size))) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

std::optional<Value> find_method(const Value& object, std::string_view name) {
  const Builtin* method = method_named(object, name);
  if (method == nullptr) return std::nullopt;
  return Function{method->name, std::make_shared<const Value>(object)};
}

Value call_method(std::string_view name, const CallArguments& call) {
  const Builtin* method = method_named(call.self, name);
  if (method == nullptr) reject("{} has no method '{}'", call.self.type_name(), name);
  return method->run(call);
}

}  // namespace quire::text::jinja
