#include "cli/options/option_sources.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/ascii.h"
#include "cli/options/config_file.h"
#include "cli/options/service_options.h"

namespace quire::cli {
namespace {

void check_isa(const Setting& setting) {
  const std::vector<std::string_view> names = supported_isa_names();
  const std::string& asked = setting.values.back();
  if (asked == "auto" || std::ranges::count(names, asked) > 0) return;
  fail(Fault::usage, "{}: this processor has no {}, only {}", setting.origin, asked, fmt::join(names, ", "));
}

std::optional<Setting> setting_from_process(const Option& option, const CommandLine& line) {
  if (const auto typed = line.values.find(option.name); typed != line.values.end()) {
    return Setting{typed->second, option.is_positional() ? option.name : "--" + option.name};
  }
  return option.is_positional() ? std::nullopt : setting_from_variable(option);
}

std::set<std::string> config_keys(const Commands& commands) {
  std::set<std::string> names;
  for (const DeclaredCommand& command : commands.all()) {
    for (const Option& option : command.options.all()) {
      if (!option.is_positional() && option.name != "config") names.insert(option.name);
    }
  }
  return names;
}

// Of a repeated flag that takes one value the last counts, so that a wrapper's choice can be overridden.
void apply_each_value(const Option& option, const Setting& setting) {
  for (const std::string& value : setting.values) apply_setting(option, {{value}, setting.origin});
}

}  // namespace

std::optional<Setting> setting_from_variable(const Option& option) {
  std::string name = "QUIRE_";
  for (const unsigned char letter : option.name) name += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  if (option.kind != Option::Kind::list) return Setting{{value}, name};
  const std::vector<std::string_view> items = split_list(value, ',');
  return Setting{{items.begin(), items.end()}, name};
}

void apply_options(const CommandLine& line, const Commands& commands) {
  const Options& options = line.chosen->options;
  ConfigFile config;
  if (const auto path = setting_from_process({Option::Kind::value, "config"}, line)) {
    // A second file is refused, since the keys and limits of the first would be lost.
    std::string file;
    apply_setting({.kind = Option::Kind::value, .setter = text_into(file)}, *path);
    config = read_config_file(file, config_keys(commands));
  }
  bool uses_config_models = false;
  for (const Option& option : options.all()) {
    const std::optional<Setting> given = setting_from_process(option, line);
    const Setting* filed =
        !option.is_positional() && config.settings.contains(option.name) ? &config.settings.at(option.name) : nullptr;
    // A value that is overridden is still checked. A list would add to the one that replaces it.
    if (filed != nullptr && (!given || !option.takes_many())) apply_setting(option, *filed);
    if (given) apply_each_value(option, *given);
    if (option.name == "isa" && (given || filed != nullptr)) check_isa(given ? *given : *filed);
    if (option.name == "model" && !given && options.take_model_table) {
      uses_config_models = true;
      for (const runtime::ModelChoice& model : config.models) options.take_model_table(model);
    }
  }
  if (uses_config_models) check_sources(config);
}

void report_overridden_flags(const CommandLine& line) {
  for (const Option& option : line.chosen->options.all()) {
    const auto typed = line.values.find(option.name);
    if (option.takes_many() || typed == line.values.end()) continue;
    const std::vector<std::string>& values = typed->second;
    for (const std::string& value : values) {
      if (value == values.back()) continue;
      write_log_line(LogLevel::warning,
                     fmt::format("--{} is repeated and takes one value: '{}' is used, and '{}' is ignored", option.name,
                                 values.back(), value));
    }
  }
}

}  // namespace quire::cli
