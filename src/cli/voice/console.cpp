#include "cli/voice/console.h"

#include <poll.h>
#include <unistd.h>

#include "base/ascii.h"
#include "cli/io/typed_input.h"

namespace quire::cli {
namespace {

constexpr std::size_t kMostTypedAhead = 65'536;

}  // namespace

void VoiceConsole::read_more(int wait_ms) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  if (ended_ || typed_.size() >= kMostTypedAhead || poll(&input, 1, wait_ms) <= 0) return;
  ended_ = !append_typed(typed_);
}

std::optional<std::string> VoiceConsole::next_line() {
  while (typed_.find('\n') == std::string::npos && typed_.size() < kMostTypedAhead && !ended_ && !interrupted())
    read_more(100);
  if (typed_.empty() || interrupted()) return std::nullopt;
  const std::string line = typed_.substr(0, typed_.find('\n'));
  typed_.erase(0, line.size() + 1);
  return std::string(trim(line));
}

void VoiceConsole::watch_for_enter() {
  read_more(0);
  watched_from_ = typed_.size();
}

bool VoiceConsole::enter_pressed() {
  read_more(0);
  const std::size_t end = typed_.find_first_not_of(" \t\r", watched_from_);
  if (end == std::string::npos || typed_[end] != '\n') return false;
  typed_.erase(watched_from_, end + 1 - watched_from_);
  return true;
}

}  // namespace quire::cli
