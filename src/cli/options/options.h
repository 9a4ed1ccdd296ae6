#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace quire::runtime {
struct ModelChoice;
}

namespace quire::cli {

// Takes an option's value, and knows which values there are.
struct Setter {
  Setter() = default;
  template <std::invocable<const std::string&> Take>
  Setter(Take take, std::vector<std::string_view> choices = {}, std::string range = {})
      : take(std::move(take)), choices(std::move(choices)), range(std::move(range)) {}

  // It throws an Error for a bad value, and the caller adds where that came from.
  std::function<void(const std::string&)> take;
  std::vector<std::string_view> choices;  // for a shell to offer
  std::string range;                      // of a number, for the help: "1 to 16"
};

// Option "kv-budget" is the flag --kv-budget, the variable QUIRE_KV_BUDGET and the config key kv_budget.
struct Option {
  enum class Kind { value, list, keys, flag, argument, arguments };

  Kind kind;
  std::string name;
  std::string value_name;  // a shell completes a MODEL, a FOLDER and any kind of FILE
  std::string help;        // whole sentences, of which the first can stand alone
  Setter setter;
  std::string_view group;  // its title
  char letter = 0;         // the short flag
  bool required = false;   // for arguments

  bool takes_many() const { return kind == Kind::list || kind == Kind::keys || kind == Kind::arguments; }
  bool is_positional() const { return kind == Kind::argument || kind == Kind::arguments; }
};

inline constexpr std::string_view kCommonGroup = "Common options";

struct OptionGroup {
  std::string_view title;
  std::vector<const Option*> options;
};

// An option's values as text, and where they came from: "--port", "QUIRE_PORT" or "quire.toml:3: port".
struct Setting {
  std::vector<std::string> values;
  std::string origin;
};

// Calls the setter for each value. A refusal becomes a usage error that names the origin.
void apply_setting(const Option& option, const Setting& setting);

// For an option's value that can be checked only once something is loaded: `check` refuses it as a usage error.
template <typename Check>
auto checked_as_option(const Check& check) {
  try {
    return check();
  } catch (const Error& error) {
    if (error.fault() != Fault::invalid) throw;
    throw Error(Fault::usage, error.what());
  }
}

// What a command takes. The targets must live as long as the command.
class Options {
 public:
  // For the flags that follow. Until then they are in kCommonGroup.
  void group(std::string_view title) { group_ = title; }

  Option& value(std::string name, std::string value_name, std::string help, Setter set);
  // May be repeated, and `set` gets each value. In a variable, commas part them.
  Option& list(std::string name, std::string value_name, std::string help, Setter set);
  // A list of secrets. Line ends part them, in any source, and commas do not, since a key may hold one.
  Option& keys(std::string name, std::string help, std::vector<std::string>& target);
  Option& flag(std::string name, std::string help, bool& target);
  // Positional, so only on the command line.
  Option& argument(std::string name, std::string help, Setter set);
  Option& arguments(std::string name, std::string help, Setter set);

  const std::vector<Option>& all() const { return options_; }
  // The arguments, and then the other groups in the order of their first flags.
  std::vector<OptionGroup> groups() const;
  // Null if there is no such flag.
  const Option* flag_named(std::string_view name) const;

  // Takes each [[model]] table of the config file, unless a flag or a variable names the models.
  std::function<void(runtime::ModelChoice)> take_model_table;

 private:
  Option& add(Option option);

  std::vector<Option> options_;
  std::string_view group_ = kCommonGroup;
};

std::int64_t parse_integer(const std::string& text, std::int64_t least, std::int64_t most);
double parse_number(const std::string& text, double least, double most);
bool parse_boolean(const std::string& text);
// Its place among the names.
std::size_t parse_choice(const std::string& text, const std::vector<std::string_view>& names);
std::string describe_range(double least, double most);

// Setters for the usual kinds of value. A target may also be a std::optional.

template <typename Target>
Setter text_into(Target& target) {
  return [&target](const std::string& text) { target = text; };
}

template <typename Element>
Setter append_to(std::vector<Element>& target) {
  return [&target](const std::string& text) { target.emplace_back(text); };
}

template <typename Target>
Setter integer_into(Target& target, int least, int most) {
  const auto take = [=, &target](const std::string& text) {
    target = Target(static_cast<int>(parse_integer(text, least, most)));
  };
  return {take, {}, describe_range(least, most)};
}

template <typename Target>
Setter number_into(Target& target, double least, double most) {
  const auto take = [=, &target](const std::string& text) { target = parse_number(text, least, most); };
  return {take, {}, describe_range(least, most)};
}

template <typename Target>
Setter size_into(Target& target) {
  return [&target](const std::string& text) { target = parse_bytes(text); };
}

// choice_into<Format>(format, {{"text", Format::text}, {"json", Format::json}})
template <typename Value, typename Target>
Setter choice_into(Target& target, const std::vector<std::pair<std::string_view, Value>>& choices) {
  std::vector<std::string_view> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  return {[&target, choices, names](const std::string& text) { target = choices[parse_choice(text, names)].second; },
          names};
}

// For a table whose entries each have a `name`.
template <typename Entry, typename Table>
Setter entry_into(Entry& target, const Table& table) {
  std::vector<std::pair<std::string_view, Entry>> choices;
  choices.reserve(table.size());
  for (const Entry& entry : table) choices.emplace_back(entry.name, entry);
  return choice_into(target, choices);
}

}  // namespace quire::cli
