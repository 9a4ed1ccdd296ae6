#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"

// The scripts with which shells complete a command line.
namespace quire::cli {

// How one shell is told what to offer for a value.
struct CompletionActions {
  std::string_view choices;  // a format, for the words with spaces between them
  std::string_view files;
  std::string_view folders;
  std::string_view models;
  std::string_view nothing;

  std::string for_value_of(const Option& option) const {
    const std::vector<std::string_view>& words = option.setter.choices;
    if (!words.empty()) return fmt::format(fmt::runtime(choices), fmt::join(words, " "));
    if (option.value_name.ends_with("FILE")) return std::string(files);
    if (option.value_name == "FOLDER") return std::string(folders);
    return std::string(option.value_name == "MODEL" ? models : nothing);
  }
};

std::string bash_completion(const Commands& commands);
std::string zsh_completion(const Commands& commands);
std::string fish_completion(const Commands& commands);

}  // namespace quire::cli
