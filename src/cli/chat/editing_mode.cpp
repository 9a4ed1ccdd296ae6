#include "cli/chat/editing_mode.h"

#include <histedit.h>
#include <unistd.h>

#include "base/log.h"

namespace quire::cli {
namespace {

constexpr std::initializer_list<int> kSignalsToYieldTo{SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

}  // namespace

EditingMode::EditingMode(editline* editor, std::FILE* screen, const termios& usual)
    : editor_(editor), screen_(screen), usual_(usual) {
  enter();
}

EditingMode::~EditingMode() {
  leave();
  for (const int number : kSignalsToYieldTo) {
    if (SignalWatch::take(number)) std::raise(number);
  }
}

void EditingMode::send(const char* escape_sequence) const {
  if (terminal_takes_escapes()) std::fputs(escape_sequence, screen_);
  std::fflush(screen_);
}

void EditingMode::enter() {
  watch_.emplace(kSignalsToYieldTo);
  el_wset(editor_, EL_PREP_TERM, 1);
  send("\x1b[?2004h");  // bracketed paste
}

void EditingMode::leave() {
  send("\x1b[?2004l");
  el_wset(editor_, EL_PREP_TERM, 0);
  // libedit's idea of line mode may differ from the user's.
  tcsetattr(STDIN_FILENO, TCSADRAIN, &usual_);
  watch_.reset();
}

void EditingMode::handle_signals() {
  bool redraws = SignalWatch::take(SIGWINCH);
  for (const int number : kSignalsToYieldTo) {
    if (!SignalWatch::take(number)) continue;
    leave();
    std::raise(number);
    enter();
    redraws = true;
  }
  if (!redraws) return;
  send("\r\x1b[J");
  el_resize(editor_);
  el_wset(editor_, EL_REFRESH);
}

}  // namespace quire::cli
