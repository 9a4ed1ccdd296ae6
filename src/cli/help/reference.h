#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/commands.h"

// The words that the help, the manual page and the completions share, beside those of the commands themselves.
namespace quire::cli {

Guide program_guide();

struct Definition {
  std::string_view term;
  std::string_view meaning;
};

// MODEL and SIZE
std::span<const Definition> value_definitions();

inline constexpr std::string_view kOptionSources =
    "Each option is also a variable and a key of the --config file: --log-level is QUIRE_LOG_LEVEL and log_level. A "
    "flag beats a variable, which beats the file.";

// "quire chat [OPTION...] [PROMPT...]"
std::string usage_of(const DeclaredCommand& command);
// "-m, --model MODEL"
std::string term_of(const Option& option);
// Its help, and the range of a number.
std::string description_of(const Option& option);
// The first sentence of its help, without the full stop.
std::string summary_of(const Option& option);

}  // namespace quire::cli
