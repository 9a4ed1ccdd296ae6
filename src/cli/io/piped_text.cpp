#include "cli/io/piped_text.h"

#include <iconv.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "text/utf8.h"

namespace quire::cli {
namespace {

constexpr std::size_t kMostPipedBytes = 4 * kMiB;
constexpr int kPatienceMilliseconds = 2000;

// Up to and including the byte `last`, or to the end for EOF.
std::string read_input_through(int last) {
  std::string bytes;
  for (int byte = 0; (byte = std::getchar()) != EOF;) {
    if (bytes.size() == kMostPipedBytes) reject("standard input has more than 4 MiB for one message");
    bytes += static_cast<char>(byte);
    if (byte == last) break;
  }
  // A closed descriptor, or the write-only one that nohup leaves, is no input.
  if (std::ferror(stdin) != 0 && errno != EBADF) reject("cannot read standard input: {}", std::strerror(errno));
  return bytes;
}

std::string converted_to_utf8(std::string bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) reject("standard input is not UTF-8");
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text(3 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  if (unread > 0) reject("standard input is neither UTF-8 nor {}: convert it with iconv", encoding);
  text.resize(text.size() - room);
  return text;
}

bool has_utf16_mark(std::string_view bytes) { return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"); }

std::string decode_input(std::string text) {
  if (has_utf16_mark(text)) text = converted_to_utf8(std::move(text), "UTF-16");
  if (text.find('\0') != std::string::npos) reject("standard input is not text: it holds a NUL byte");
  if (!text::is_valid_utf8(text)) {
    text = converted_to_utf8(std::move(text), "Windows-1252");
    fmt::print(stderr, "quire: standard input is not UTF-8, so it is read as Windows-1252\n");
  }
  if (constexpr std::string_view kMark = "\uFEFF"; text.starts_with(kMark)) text.erase(0, kMark.size());
  text = text::replace_all(text, "\r\n", "\n");
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text;
}

}  // namespace

std::string read_piped_text() {
  if (isatty(STDIN_FILENO) != 0) return {};
  // A pipe that was only inherited may stay open and silent for ever.
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, kPatienceMilliseconds) == 0) {
    fmt::print(stderr, "quire: waiting for standard input; if there is none, add </dev/null\n");
  }
  return decode_input(read_input_through(EOF));
}

std::optional<std::string> InputLines::next() {
  if (!decoded_) {
    std::string bytes = read_input_through('\n');
    if (bytes.empty()) return std::nullopt;
    const bool is_utf16 = std::exchange(is_first_, false) && has_utf16_mark(bytes);
    if (!is_utf16) return decode_input(std::move(bytes));
    decoded_.emplace(decode_input(bytes + read_input_through(EOF)));
  }
  std::string line;
  return std::getline(*decoded_, line) ? std::optional(line) : std::nullopt;
}

}  // namespace quire::cli
