#pragma once

#include <string>

#include "cli/commands.h"

// What --help prints, wrapped to the terminal on standard output.
namespace quire::cli {

std::string program_help(const Commands& commands);
// With `brief`, only the arguments and the common options.
std::string command_help(const DeclaredCommand& command, bool brief);

}  // namespace quire::cli
