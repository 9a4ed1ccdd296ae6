#include "cli/options/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "base/ascii.h"

namespace quire::cli {
namespace {

template <typename Number>
Number parse_within(const std::string& text, Number least, Number most, const char* kind) {
  Number number{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (status != std::errc() || end != text.data() + text.size() || !(number >= least && number <= most)) {
    reject("'{}' is not {} from {} to {}", text, kind, least, most);
  }
  return number;
}

}  // namespace

void apply_setting(const Option& option, const Setting& setting) {
  try {
    if (!option.takes_many() && setting.values.size() != 1) reject("takes one value, not {}", setting.values.size());
    if (option.kind == Option::Kind::keys && setting.values.empty()) reject("the list of keys is empty");
    for (const std::string& value : setting.values) option.setter.take(value);
  } catch (const Error& error) {
    fail(Fault::usage, "{}: {}", setting.origin, error.what());
  }
}

Option& Options::add(Option option) {
  option.group = option.is_positional() ? "Arguments" : group_;
  if (option.is_positional()) option.value_name = option.name;
  return options_.emplace_back(std::move(option));
}

Option& Options::value(std::string name, std::string value_name, std::string help, Setter set) {
  return add({Option::Kind::value, std::move(name), std::move(value_name), std::move(help), std::move(set)});
}

Option& Options::list(std::string name, std::string value_name, std::string help, Setter set) {
  return add({Option::Kind::list, std::move(name), std::move(value_name), std::move(help), std::move(set)});
}

Option& Options::keys(std::string name, std::string help, std::vector<std::string>& target) {
  Setter set = [&target](const std::string& text) {
    const std::vector<std::string_view> lines = split_list(text, '\n');
    // An empty key is most often an unset shell variable, and would leave the server open.
    if (lines.empty()) reject("the key is empty");
    target.insert(target.end(), lines.begin(), lines.end());
  };
  return add({Option::Kind::keys, std::move(name), "KEY", std::move(help), std::move(set)});
}

Option& Options::flag(std::string name, std::string help, bool& target) {
  Setter set = [&target](const std::string& text) { target = parse_boolean(text); };
  return add({Option::Kind::flag, std::move(name), {}, std::move(help), std::move(set)});
}

Option& Options::argument(std::string name, std::string help, Setter set) {
  return add({Option::Kind::argument, std::move(name), {}, std::move(help), std::move(set)});
}

Option& Options::arguments(std::string name, std::string help, Setter set) {
  return add({Option::Kind::arguments, std::move(name), {}, std::move(help), std::move(set)});
}

std::vector<OptionGroup> Options::groups() const {
  std::vector<OptionGroup> groups;
  for (const Option& option : options_) {
    auto group = std::ranges::find(groups, option.group, &OptionGroup::title);
    if (group == groups.end()) group = groups.insert(option.is_positional() ? groups.begin() : group, {option.group});
    group->options.push_back(&option);
  }
  return groups;
}

const Option* Options::flag_named(std::string_view name) const {
  const auto found = std::ranges::find(options_, name, &Option::name);
  return found == options_.end() || found->is_positional() ? nullptr : &*found;
}

std::int64_t parse_integer(const std::string& text, std::int64_t least, std::int64_t most) {
  return parse_within(text, least, most, "an integer");
}

double parse_number(const std::string& text, double least, double most) {
  return parse_within(text, least, most, "a number");
}

bool parse_boolean(const std::string& text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "0" || word == "no" || word == "off") return false;
  reject("'{}' is neither true nor false", text);
}

std::size_t parse_choice(const std::string& text, const std::vector<std::string_view>& names) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) reject("'{}' is not one of {}", text, fmt::join(names, ", "));
  return found - names.begin();
}

std::string describe_range(double least, double most) { return fmt::format("{} to {}", least, most); }

}  // namespace quire::cli
