#pragma once

#include <optional>
#include <string>

#include "cli/options/command_line.h"

// Where an option's value comes from. A flag beats a variable, which beats the config file.
namespace quire::cli {

// Empty if the option's variable is unset or empty.
std::optional<Setting> setting_from_variable(const Option& option);

// Calls the setters of the chosen command's options. Throws `usage`.
void apply_options(const CommandLine& line, const Commands& commands);

// At any log level, since the value that is set aside may be the one that was meant.
void report_overridden_flags(const CommandLine& line);

}  // namespace quire::cli
