#include "cli/options/command_line.h"

#include <fmt/ranges.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "cli/options/nearest_name.h"

namespace quire::cli {
namespace {

// CLI11 reads the argument "[a,b]" as the list a, b, and "++" as the end of a command. A NUL, which no argument can
// hold, hides them from it. It takes the arguments last first.
std::vector<std::string> shielded_arguments(const std::vector<std::string>& words) {
  std::vector<std::string> arguments(words.rbegin(), words.rend() - 1);
  for (std::string& word : arguments) {
    if ((word.starts_with('[') && word.ends_with(']')) || word == "++") word += '\0';
  }
  return arguments;
}

void add_to_parser(CLI::App& parser, const Option& option, CommandLine& line) {
  const auto keep = [&line, name = option.name](CLI::results_t values) {
    for (std::string& value : values) std::erase(value, '\0');
    line.values[name] = std::move(values);
    return true;
  };
  std::string names = option.name;
  if (!option.is_positional()) names = (option.letter != 0 ? fmt::format("-{},--", option.letter) : "--") + names;
  CLI::Option* added = parser.add_option(names, keep);
  // Every value is kept, so that a repeat can be reported.
  if (!option.is_positional()) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option.kind == Option::Kind::flag) added->expected(0);
  if (option.kind == Option::Kind::arguments) added->expected(1, -1)->allow_extra_args();
}

const DeclaredCommand& command_named(const std::string& name, const Commands& commands) {
  std::set<std::string> names{"help"};
  for (const DeclaredCommand& command : commands.all()) {
    if (command.guide.name == name) return command;
    names.emplace(command.guide.name);
  }
  if (const auto nearest = nearest_name(name, names)) {
    fail(Fault::usage, "there is no command '{}'; did you mean `quire {}`?", name, *nearest);
  }
  fail(Fault::usage, "there is no command '{}'; `quire --help` lists them", name);
}

// `typed` has no value, which might be a key.
std::string describe_unknown_flag(const std::string& typed, const DeclaredCommand& command, const Commands& commands) {
  const std::string name = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
  std::set<std::string> own_names{"help"};
  for (const Option& option : command.options.all()) {
    if (!option.is_positional()) own_names.insert(option.name);
  }
  if (const auto nearest = nearest_name(name, own_names)) {
    return fmt::format("{} has no option {}; did you mean --{}?", command.guide.name, typed, *nearest);
  }
  std::vector<std::string_view> owners;
  for (const DeclaredCommand& other : commands.all()) {
    if (other.options.flag_named(name) != nullptr) owners.push_back(other.guide.name);
  }
  return fmt::format("{} has no option {}{}{}.", command.guide.name, typed, owners.empty() ? "" : ", which belongs to ",
                     fmt::join(owners, ", "));
}

std::string describe_mistake(const CLI::ParseError& error, const CLI::App& parser, const std::string& last_word,
                             const DeclaredCommand& command, const Commands& commands) {
  std::vector<std::string> unknown = parser.remaining();
  const auto end_of_flags = std::ranges::find(unknown, "--");
  const auto flag = std::find_if(unknown.begin(), end_of_flags, [](const auto& word) { return word.starts_with('-'); });
  if (flag != end_of_flags) return describe_unknown_flag(flag->substr(0, flag->find('=')), command, commands);
  std::erase(unknown, "--");
  if (!unknown.empty()) {
    return fmt::format("{} did not expect '{}'{}.", command.guide.name, unknown.front().c_str(),
                       command.options.flag_named("model") != nullptr ? "; a model goes after -m" : "");
  }
  const bool lacks_value = error.get_name() == "ArgumentMismatch" && last_word.starts_with('-');
  return lacks_value ? fmt::format("{} needs a value.", last_word) : fmt::format("{}.", error.what());
}

CommandLine parse_options(const std::vector<std::string>& words, const Commands& commands) {
  const DeclaredCommand& command = command_named(words.front(), commands);
  const auto refuse = [&](const std::string& mistake) {
    fail(Fault::usage, "{} See `quire {} --help`.", mistake, command.guide.name);
  };
  CommandLine line{.chosen = &command};
  CLI::App parser;
  parser.set_help_flag("-h");
  parser.set_help_all_flag("--help");
  for (const Option& option : command.options.all()) add_to_parser(parser, option, line);
  try {
    parser.parse(shielded_arguments(words));
  } catch (const CLI::CallForHelp&) {
    return {CommandLine::Wish::brief_help, &command};
  } catch (const CLI::CallForAllHelp&) {
    return {CommandLine::Wish::help, &command};
  } catch (const CLI::ParseError& error) {
    refuse(describe_mistake(error, parser, words.back(), command, commands));
  }
  for (const Option& option : command.options.all()) {
    if (option.required && !line.values.contains(option.name))
      refuse(fmt::format("{} needs its {}.", command.guide.name, option.name));
  }
  return line;
}

}  // namespace

CommandLine parse_command_line(const std::vector<std::string>& words, const Commands& commands) {
  const auto asks_for_help = [](const std::string& word) { return word == "help" || word == "--help" || word == "-h"; };
  const auto first = std::ranges::find_if_not(words, asks_for_help);
  if (first == words.end()) return {CommandLine::Wish::help};
  if (*first == "--version") return {CommandLine::Wish::version};
  if (first->starts_with('-')) {
    fail(Fault::usage, "a command must come before {}; `quire --help` lists them", first->substr(0, first->find('=')));
  }
  if (first != words.begin()) return {CommandLine::Wish::help, &command_named(*first, commands)};
  return parse_options(words, commands);
}

}  // namespace quire::cli
