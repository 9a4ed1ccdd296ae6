#include "cli/program.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/ascii.h"
#include "base/log.h"
#include "cli/options/command_line.h"
#include "cli/options/config_file.h"

namespace quire::cli {
namespace {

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
  const std::vector<std::string_view> items = split_list(value, ',');
  return Setting{{items.begin(), items.end()}, name};
}

std::vector<std::string_view> supported_isa_names() {
  std::vector<std::string_view> names;
  for (const accel::Isa isa : accel::supported_isas()) names.push_back(accel::name_of(isa));
  return names;
}

void check_isa(const Setting& setting) {
  const std::vector<std::string_view> names = supported_isa_names();
  const std::string& asked = setting.values.back();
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

// Of a repeated flag that takes one value the last counts, so that a wrapper's choice can be overridden.
void apply_each_value(const Option& option, const Setting& setting) {
  for (const std::string& value : setting.values) apply_setting(option, {{value}, setting.origin});
}

// At any log level, since the value that is set aside may be the one that was meant.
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

void apply_options(const CommandLine& line, const std::vector<DeclaredCommand>& commands) {
  const Options& options = line.chosen->options;
  ConfigFile config;
  if (const auto path = setting_from_process({Option::Kind::value, "config"}, line)) {
    // A second file is refused, since the keys and limits of the first would be lost.
    std::string file;
    apply_setting({.kind = Option::Kind::value, .set = text_into(file)}, *path);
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

// The next file or socket would otherwise take the number of a closed stream, and be sent its text. Writes still fail.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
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
  configure_logging(common.log_level, common.log_format);
  report_overridden_flags(line);
  return line.chosen->command->run();
}

}  // namespace

int run_program(int argc, const char* const* argv) {
  occupy_closed_streams();
  // A write past `ulimit -f` then fails as it would on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = run_command(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail(Fault::internal, "cannot write to standard output");
    finish_log();
    return status;
  } catch (const std::exception& error) {
    finish_log_with_error(error.what());
    return as_error(error).fault() == Fault::usage ? 2 : EXIT_FAILURE;
  }
}

}  // namespace quire::cli
