#pragma once

#include <termios.h>

#include <cstdio>
#include <optional>

#include "cli/io/signal_watch.h"

struct editline;

namespace quire::cli {

// While it lives, the terminal passes on each key, marks pasted text, and is given back as `usual` before a signal
// ends or suspends the process. libedit's own handlers would send that signal on to the whole process group.
class EditingMode {
 public:
  EditingMode(editline* editor, std::FILE* screen, const termios& usual);
  EditingMode(const EditingMode&) = delete;
  EditingMode& operator=(const EditingMode&) = delete;
  ~EditingMode();

  // Acts on the signals that have come, and draws the line again after a suspension or a change of size.
  void handle_signals();

 private:
  void enter();
  void leave();
  void send(const char* escape_sequence) const;

  editline* const editor_;
  std::FILE* const screen_;
  const termios usual_;
  const SignalWatch resizes_{SIGWINCH};
  std::optional<SignalWatch> watch_;
};

}  // namespace quire::cli
