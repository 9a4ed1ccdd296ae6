#pragma once

#include <optional>
#include <sstream>
#include <string>

// Standard input as UTF-8 with plain line ends, whichever way it was saved: UTF-8 with or without a byte order mark,
// UTF-16 with one, or else Windows-1252. Binary data, and more than 4 MiB at once, are Errors.
namespace quire::cli {

// All of it. Empty for a terminal, which is not read.
std::string read_piped_text();

// Line by line, each as soon as it has come.
class InputLines {
 public:
  std::optional<std::string> next();

 private:
  bool is_first_ = true;
  std::optional<std::istringstream> decoded_;  // UTF-16 is read whole
};

}  // namespace quire::cli
