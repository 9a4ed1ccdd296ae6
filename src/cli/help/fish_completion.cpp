#include <fmt/format.h>

#include "cli/help/completions.h"
#include "cli/help/reference.h"
#include "text/utf8.h"

namespace quire::cli {
namespace {

constexpr const char* kFishPreamble = R"sh(# Completion of quire for fish, as `quire completion fish` prints it.

function __quire_runs
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end

complete -c quire -f
complete -c quire -l help -d 'Show all the options'
complete -c quire -n '__quire_runs ""' -l version -d 'Show the version'
)sh";

std::string fish_quoted(std::string_view word) {
  return fmt::format("'{}'", text::replace_all(text::replace_all(word, "\\", "\\\\"), "'", "\\'"));
}

constexpr CompletionActions kFishActions{.choices = "-f -a '{}'",
                                         .files = "-F",
                                         .folders = "-f -a '(__fish_complete_directories)'",
                                         .models = "-F -a '(quire list --names 2>/dev/null)'",
                                         .nothing = "-f"};

std::string fish_rule(const Option& option) {
  if (option.is_positional()) return kFishActions.for_value_of(option);
  return fmt::format("-l {}{}{} -d {}", option.name, option.letter != 0 ? fmt::format(" -s {}", option.letter) : "",
                     option.kind == Option::Kind::flag ? "" : " -r " + kFishActions.for_value_of(option),
                     fish_quoted(summary_of(option)));
}

}  // namespace

std::string fish_completion(const Commands& commands) {
  std::string script = kFishPreamble;
  for (const DeclaredCommand& command : commands.all()) {
    script += fmt::format("\ncomplete -c quire -n '__quire_runs \"\"; or __quire_runs help' -a {} -d {}\n",
                          command.guide.name, fish_quoted(command.guide.summary));
    for (const Option& option : command.options.all())
      script += fmt::format("complete -c quire -n '__quire_runs {}' {}\n", command.guide.name, fish_rule(option));
  }
  return script;
}

}  // namespace quire::cli
