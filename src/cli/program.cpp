#include "cli/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "cli/command_line.h"
#include "cli/config_file.h"
#include "server/http.h"
#include "server/log.h"

namespace quire::cli {
namespace {

using server::LogFormat;
using server::LogLevel;

struct CommonOptions {
  LogLevel log_level = LogLevel::info;
  LogFormat log_format = LogFormat::text;

  void declare(Options& options) {
    options.value("log-level", "LEVEL", "info (default), debug, warning or error",
                  choice_into<LogLevel>(log_level, {{"debug", LogLevel::debug},
                                                    {"info", LogLevel::info},
                                                    {"warning", LogLevel::warning},
                                                    {"error", LogLevel::error}}));
    options.value("log-format", "FORMAT", "text (default) or json",
                  choice_into<LogFormat>(log_format, {{"text", LogFormat::text}, {"json", LogFormat::json}}));
    // Read before the other options, by apply_options.
    options.value("config", "FILE", "A TOML file of options", [](const std::string&) {});
  }
};

// An empty variable counts as unset.
std::optional<Setting> setting_from_variable(const Option& option) {
  std::string name = "QUIRE_";
  for (const unsigned char letter : option.name) name += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  if (option.kind != Option::Kind::list) return Setting{{value}, name};
  const std::vector<std::string_view> items = server::split_list(value, ',');
  return Setting{{items.begin(), items.end()}, name};
}

std::vector<std::string_view> supported_isa_names() {
  std::vector<std::string_view> names;
  for (const accel::Isa isa : accel::supported_isas()) names.push_back(accel::name_of(isa));
  return names;
}

void check_isa(const Setting& setting) {
  const std::vector<std::string_view> names = supported_isa_names();
  const std::string& asked = setting.values.front();
  if (asked == "auto" || std::ranges::count(names, asked) > 0) return;
  fail(Fault::usage, "{}: this processor has no {}, only {}", setting.origin, asked, fmt::join(names, ", "));
}

std::string version_text() {
  const std::vector<std::string_view> names = supported_isa_names();
  const std::optional<Setting> asked = setting_from_variable({Option::Kind::value, "isa"});
  const auto chosen = asked ? std::ranges::find(names, asked->values.front()) : names.end();
  return fmt::format("quire {}\ninstruction set: {} (available: {})", QUIRE_VERSION,
                     chosen != names.end() ? *chosen : names.back(), fmt::join(names, ", "));
}

std::optional<Setting> setting_from_process(const Option& option, const CommandLine& line) {
  if (const auto typed = line.values.find(option.name); typed != line.values.end()) {
    return Setting{typed->second, option.is_positional() ? option.name : "--" + option.name};
  }
  return option.is_positional() ? std::nullopt : setting_from_variable(option);
}

std::set<std::string> config_keys(const std::vector<DeclaredCommand>& commands) {
  std::set<std::string> names;
  for (const DeclaredCommand& command : commands) {
    for (const Option& option : command.options.all()) {
      if (!option.is_positional() && option.name != "config") names.insert(option.name);
    }
  }
  return names;
}

void apply_options(const CommandLine& line, const std::vector<DeclaredCommand>& commands) {
  const Options& options = line.chosen->options;
  ConfigFile config;
  if (const auto path = setting_from_process({Option::Kind::value, "config"}, line)) {
    config = read_config_file(path->values.back(), config_keys(commands));
  }
  bool uses_config_models = false;
  for (const Option& option : options.all()) {
    const std::optional<Setting> given = setting_from_process(option, line);
    const Setting* filed =
        !option.is_positional() && config.settings.contains(option.name) ? &config.settings.at(option.name) : nullptr;
    // A value that is overridden is still checked. A list would add to the one that replaces it.
    if (filed != nullptr && (!given || option.kind != Option::Kind::list)) apply_setting(option, *filed);
    if (given) apply_setting(option, *given);
    if (option.name == "isa" && (given || filed != nullptr)) check_isa(given ? *given : *filed);
    if (option.name == "model" && !given && options.take_model_table) {
      uses_config_models = true;
      for (const tasks::ModelChoice& model : config.models) options.take_model_table(model);
    }
  }
  if (uses_config_models) check_sources(config);
}

int run_command(int argc, const char* const* argv) {
  CommonOptions common;
  std::vector<DeclaredCommand> declared;
  for (const CommandEntry& entry : commands()) {
    declared.push_back({entry, entry.make(), {}});
    declared.back().command->declare(declared.back().options);
    common.declare(declared.back().options);
  }
  const CommandLine line = parse_command_line(argc, argv, declared, version_text());
  if (line.chosen == nullptr) return EXIT_SUCCESS;
  apply_options(line, declared);
  server::configure_logging(common.log_level, common.log_format);
  return line.chosen->command->run();
}

}  // namespace

int run_program(int argc, const char* const* argv) {
  try {
    const int status = run_command(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail(Fault::internal, "cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    fmt::print(stderr, "quire: {}\n", error.what());
    return as_error(error).fault() == Fault::usage ? 2 : EXIT_FAILURE;
  }
}

}  // namespace quire::cli
