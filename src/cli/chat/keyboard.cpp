#include "cli/chat/keyboard.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "cli/io/signal_watch.h"
#include "text/utf8.h"

namespace quire::cli {

// False at the end of the input.
bool Keyboard::read_more() {
  std::array<char, 4096> buffer;
  const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count <= 0) return count < 0 && (errno == EINTR || errno == EAGAIN);
  bytes_.erase(0, std::exchange(taken_, 0));
  bytes_.append(buffer.data(), count);
  return true;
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
