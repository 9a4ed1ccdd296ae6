#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/help/completions.h"

namespace quire::cli {
namespace {

// The shell parts words at a colon, which a model's tag has.
constexpr const char* kBashScript = R"sh(# Completion of quire for bash, as `quire completion bash` prints it.

_quire_words() {{
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}}

_quire_models() {{
  local name
  while IFS= read -r name; do
    [[ $name == "$cur"* ]] && COMPREPLY+=("$name")
  done < <(quire list --names 2>/dev/null)
  __ltrim_colon_completions "$cur"
  [[ $cur ]] && _filedir
}}

_quire() {{
  local cur prev words cword split
  _init_completion -s -n : || return
  if ((cword == 1)) || [[ ${{words[1]}} == help ]]; then
    _quire_words '{} help --help --version'
    return
  fi
  case ${{words[1]}} in
{}  esac
}}

complete -F _quire quire
)sh";

constexpr CompletionActions kBashActions{.choices = "_quire_words '{}'",
                                         .files = "_filedir",
                                         .folders = "_filedir -d",
                                         .models = "_quire_models",
                                         .nothing = ":"};

std::string bash_case(const DeclaredCommand& command) {
  std::string flags = "--help";
  std::string values;
  const Option* argument = nullptr;
  for (const Option& option : command.options.all()) {
    if (option.is_positional()) {
      argument = &option;
      continue;
    }
    flags += fmt::format(" --{}", option.name);
    if (option.kind == Option::Kind::flag) continue;
    values += fmt::format("        *,--{}{}) {} ;;\n", option.name,
                          option.letter != 0 ? fmt::format(" | *,-{}", option.letter) : "",
                          kBashActions.for_value_of(option));
  }
  const bool offers_arguments = argument != nullptr && kBashActions.for_value_of(*argument) != kBashActions.nothing;
  return fmt::format("    {})\n      case $cur,$prev in\n{}        {}) _quire_words '{}' ;;\n{}      esac\n      ;;\n",
                     command.guide.name, values, offers_arguments ? "-*" : "*", flags,
                     offers_arguments ? fmt::format("        *) {} ;;\n", kBashActions.for_value_of(*argument)) : "");
}

}  // namespace

std::string bash_completion(const Commands& commands) {
  std::vector<std::string_view> names;
  std::string cases;
  for (const DeclaredCommand& command : commands.all()) {
    names.push_back(command.guide.name);
    cases += bash_case(command);
  }
  return fmt::format(kBashScript, fmt::join(names, " "), cases);
}

}  // namespace quire::cli
