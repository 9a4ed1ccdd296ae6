#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace quire::cli {

struct CommandLine {
  enum class Wish { run, brief_help, help, version };

  Wish wish = Wish::run;
  const DeclaredCommand* chosen = nullptr;                 // null for the program's own help, and for its version
  std::map<std::string, std::vector<std::string>> values;  // by option name, as typed
};

// Only splits the words that follow the program's name: no setter is called. Throws `usage`.
CommandLine parse_command_line(const std::vector<std::string>& words, const Commands& commands);

}  // namespace quire::cli
