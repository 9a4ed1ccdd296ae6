#include "cli/options/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

namespace quire::cli {
namespace {

// CLI11 reads the argument "[a,b]" as the list a, b, and "++" as the end of a command. A NUL, which no argument can
// hold, hides them from it. It takes the arguments last first.
std::vector<std::string> shielded_arguments(int argc, const char* const* argv) {
  std::vector<std::string> words;
  for (int index = argc - 1; index > 0; --index) {
    std::string& word = words.emplace_back(argv[index]);
    if ((word.starts_with('[') && word.ends_with(']')) || word == "++") word += '\0';
  }
  return words;
}

void add_to_parser(CLI::App& parser, const Option& option, CommandLine& line) {
  const auto keep = [&line, name = option.name](CLI::results_t values) {
    for (std::string& value : values) std::erase(value, '\0');
    line.values[name] = std::move(values);
    return true;
  };
  std::string names = option.name;
  if (!option.is_positional()) names = (option.letter != 0 ? fmt::format("-{},--", option.letter) : "--") + names;
  CLI::Option* added = parser.add_option(names, keep, option.help)->type_name(option.value_name);
  // Every value is kept, so that a repeat can be reported.
  if (!option.is_positional()) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option.kind == Option::Kind::flag) added->expected(0);
  if (option.kind == Option::Kind::arguments) added->expected(1, -1)->allow_extra_args();
  added->required(option.required);
}

}  // namespace

CommandLine parse_command_line(int argc, const char* const* argv, std::vector<DeclaredCommand>& commands,
                               const std::string& version) {
  CommandLine line;
  CLI::App parser("Speech recognition and text generation on CPUs, inside one memory budget", "quire");
  parser.get_formatter()->column_width(34);
  parser.footer("Each option is also a variable (--kv-budget is QUIRE_KV_BUDGET) and a key of --config (kv_budget).");
  parser.set_version_flag("--version", version);
  parser.require_subcommand(1);
  std::vector<std::string_view> names;
  for (DeclaredCommand& command : commands) {
    names.push_back(command.entry.name);
    CLI::App* subcommand = parser.add_subcommand(std::string(command.entry.name), std::string(command.entry.summary));
    subcommand->callback([&] { line.chosen = &command; });
    for (const Option& option : command.options.all()) add_to_parser(*subcommand, option, line);
  }
  try {
    if (argc > 1 && argv[1][0] != '-' && std::ranges::count(names, argv[1]) == 0) reject_choice(argv[1], names);
    parser.parse(shielded_arguments(argc, argv));
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return {};
  } catch (const std::runtime_error& error) {
    fail(Fault::usage, "{}; see quire --help", error.what());
  }
  return line;
}

}  // namespace quire::cli
