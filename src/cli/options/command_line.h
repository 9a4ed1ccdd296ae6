#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"

namespace quire::cli {

struct DeclaredCommand {
  CommandEntry entry;
  std::unique_ptr<Command> command;
  Options options;
};

struct CommandLine {
  DeclaredCommand* chosen = nullptr;                       // null when help or the version was printed
  std::map<std::string, std::vector<std::string>> values;  // by option name, as typed
};

// Only splits the arguments: no setter is called. Throws `usage`.
CommandLine parse_command_line(int argc, const char* const* argv, std::vector<DeclaredCommand>& commands,
                               const std::string& version);

}  // namespace quire::cli
