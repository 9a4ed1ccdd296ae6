#include <fmt/format.h>

#include "cli/help/completions.h"
#include "cli/help/reference.h"
#include "text/utf8.h"

namespace quire::cli {
namespace {

// Its last lines let it be found in $fpath, or be sourced.
constexpr const char* kZshScript = R"sh(#compdef quire
# Completion of quire for zsh, as `quire completion zsh` prints it.

_quire_models() {{
  local -a expl names=(${{(f)"$(quire list --names 2>/dev/null)"}})
  local found=1
  _wanted models expl 'downloaded model' compadd -a names && found=0
  [[ -n $PREFIX ]] && _files && found=0
  return found
}}

_quire() {{
  if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
    local -a subcommands=(
{}    )
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}

if [[ $funcstack[1] == _quire ]]; then
  _quire "$@"
else
  compdef _quire quire
fi
)sh";

std::string zsh_quoted(std::string_view word) { return fmt::format("'{}'", text::replace_all(word, "'", R"('\'')")); }

constexpr CompletionActions kZshActions{
    .choices = "({})", .files = "_files", .folders = "_files -/", .models = "_quire_models", .nothing = " "};

// As _arguments takes them, each on a line of its own.
std::string zsh_specs(const Option& option) {
  const bool takes_value = option.kind != Option::Kind::flag;
  const std::string value =
      takes_value ? fmt::format(":{}:{}", option.value_name, kZshActions.for_value_of(option)) : "";
  const auto line = [&](const std::string& start) {
    return fmt::format(" \\\n        {}",
                       zsh_quoted(fmt::format("{}{}{}", option.takes_many() ? "*" : "", start, value)));
  };
  if (option.is_positional()) return line("");
  const std::string summary = text::replace_all(summary_of(option), "]", "\\]");
  std::string long_form = line(fmt::format("--{}{}[{}]", option.name, takes_value ? "=" : "", summary));
  if (option.letter == 0) return long_form;
  return long_form + line(fmt::format("-{}{}[{}]", option.letter, takes_value ? "+" : "", summary));
}

}  // namespace

std::string zsh_completion(const Commands& commands) {
  std::string names;
  std::string cases;
  for (const DeclaredCommand& command : commands.all()) {
    names += fmt::format("      {}\n", zsh_quoted(fmt::format("{}:{}", command.guide.name, command.guide.summary)));
    cases += fmt::format("    {})\n      _arguments -S '--help[Show all the options]'", command.guide.name);
    for (const Option& option : command.options.all()) cases += zsh_specs(option);
    cases += "\n      ;;\n";
  }
  return fmt::format(kZshScript, names, cases);
}

}  // namespace quire::cli
