#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace quire::cli {

// Lets the user write a message, with libedit's emacs keys and history. Between messages the terminal is as it was.
class LineEditor {
 public:
  // Standard input and `screen` are a terminal. With an empty `history_file`, history stays in memory.
  LineEditor(std::FILE* screen, const std::filesystem::path& history_file);
  ~LineEditor();

  // No message once the user presses Ctrl-D, or the terminal is gone. Ctrl-C gives an empty one, if SIGINT is watched.
  std::optional<std::string> read_message();
  // As the terminal does at Ctrl-C, for what has been read from it already.
  void discard_typed_ahead();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace quire::cli
