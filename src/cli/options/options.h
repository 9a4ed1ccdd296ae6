#pragma once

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

// Takes one value as text. It throws an Error for a bad one, and the caller adds where the value came from.
using Setter = std::function<void(const std::string&)>;

// Option "kv-budget" is the flag --kv-budget, the variable QUIRE_KV_BUDGET and the config key kv_budget.
struct Option {
  enum class Kind { value, list, keys, flag, argument, arguments };

  Kind kind;
  std::string name;
  std::string value_name;
  std::string help;
  Setter set;
  char letter = 0;        // the short flag
  bool required = false;  // for arguments

  bool takes_many() const { return kind == Kind::list || kind == Kind::keys || kind == Kind::arguments; }
  bool is_positional() const { return kind == Kind::argument || kind == Kind::arguments; }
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

  // Takes each [[model]] table of the config file, unless a flag or a variable names the models.
  std::function<void(runtime::ModelChoice)> take_model_table;

 private:
  std::vector<Option> options_;
};

std::int64_t parse_integer(const std::string& text, std::int64_t least, std::int64_t most);
double parse_number(const std::string& text, double least, double most);
bool parse_boolean(const std::string& text);
[[noreturn]] void reject_choice(const std::string& text, const std::vector<std::string_view>& names);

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
  return [=, &target](const std::string& text) { target = Target(static_cast<int>(parse_integer(text, least, most))); };
}

template <typename Target>
Setter number_into(Target& target, double least, double most) {
  return [=, &target](const std::string& text) { target = parse_number(text, least, most); };
}

template <typename Target>
Setter size_into(Target& target) {
  return [&target](const std::string& text) { target = parse_bytes(text); };
}

// choice_into<Format>(format, {{"text", Format::text}, {"json", Format::json}})
template <typename Value, typename Target>
Setter choice_into(Target& target, std::vector<std::pair<std::string_view, Value>> choices) {
  return [&target, choices = std::move(choices)](const std::string& text) {
    std::vector<std::string_view> names;
    for (const auto& [name, value] : choices) {
      if (name == text) {
        target = value;
        return;
      }
      names.push_back(name);
    }
    reject_choice(text, names);
  };
}

}  // namespace quire::cli
