#pragma once

#include <string>

#include "cli/commands.h"

// The scripts with which shells complete a command line.
namespace quire::cli {

// What is offered for an option's value.
enum class Offer { nothing, choices, files, folders, models };

inline Offer offer_for(const Option& option) {
  if (!option.setter.choices.empty()) return Offer::choices;
  if (option.value_name.ends_with("FILE")) return Offer::files;
  if (option.value_name == "FOLDER") return Offer::folders;
  return option.value_name == "MODEL" ? Offer::models : Offer::nothing;
}

std::string bash_completion(const Commands& commands);
std::string zsh_completion(const Commands& commands);
std::string fish_completion(const Commands& commands);

}  // namespace quire::cli
