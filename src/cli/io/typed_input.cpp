#include "cli/io/typed_input.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace quire::cli {

bool append_typed(std::string& bytes) {
  std::array<char, 4096> buffer;
  // The shell and standard output share these flags, so they are changed for this one call.
  const int flags = fcntl(STDIN_FILENO, F_GETFL);
  fcntl(STDIN_FILENO, F_SETFL, flags | O_NONBLOCK);
  const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
  const bool is_only_empty = count < 0 && (errno == EAGAIN || errno == EINTR);
  fcntl(STDIN_FILENO, F_SETFL, flags);
  if (count <= 0) return is_only_empty;
  bytes.append(buffer.data(), count);
  return true;
}

}  // namespace quire::cli
