#include "cli/chat/keyboard.h"

#include <poll.h>
#include <unistd.h>

#include <utility>

#include "cli/io/signal_watch.h"
#include "cli/io/typed_input.h"
#include "text/utf8.h"

namespace quire::cli {

// False at the end of the input.
bool Keyboard::read_more() {
  bytes_.erase(0, std::exchange(taken_, 0));
  return append_typed(bytes_);
}

void Keyboard::take_typed_lines() {
  constexpr char kCtrlD = 0x04;
  for (pollfd input{.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, 0) > 0;) {
    if (read_more()) continue;
    bytes_ += kCtrlD;
    return;
  }
}

void Keyboard::discard() { taken_ = bytes_.size(); }

std::optional<char32_t> Keyboard::next() {
  const auto unread = [this] { return std::string_view(bytes_).substr(taken_); };
  while (unread().size() == text::unfinished_suffix(unread())) {
    if (is_gone_ || !SignalWatch::wait_for_input(STDIN_FILENO)) return std::nullopt;
    is_gone_ = !read_more();
  }
  const text::Character character = text::first_character(unread());
  taken_ += character.size;
  return character.code;
}

}  // namespace quire::cli
