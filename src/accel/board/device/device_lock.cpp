#include "accel/board/device/device_lock.h"

#include <fcntl.h>
#include <pwd.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/error.h"

// flock() does the excluding, and works on a file opened only for reading, so any user can take it and flock(1) can
// too. The holder also takes a record lock, whose process the kernel will name. Nothing is ever written to the file.
namespace quire::accel::board {
namespace {

[[noreturn]] void refuse_lock_file(const std::string& path) {
  fail(Fault::unavailable, "cannot use the board's lock file {}: {}. Give --board-lock a path that all users can read",
       path, std::generic_category().message(errno));
}

File open_lock_file(const std::string& path) {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  constexpr mode_t kForEveryone = 0644;
  // In a sticky folder, a plain O_CREAT is refused for another user's file.
  int descriptor = ::open(path.c_str(), kFlags | O_CREAT | O_EXCL, kForEveryone);
  if (descriptor >= 0) {
    fchmod(descriptor, kForEveryone);
  } else if (errno == EEXIST) {
    descriptor = ::open(path.c_str(), kFlags);
  }
  if (descriptor < 0) refuse_lock_file(path);
  return {descriptor, path};
}

std::string holder_of(const File& file) {
  struct flock record = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.descriptor(), F_GETLK, &record) != 0 || record.l_type == F_UNLCK || record.l_pid <= 0) {
    return "another program, or a process in another container";
  }
  const std::string folder = fmt::format("/proc/{}", record.l_pid);
  struct stat status = {};
  std::string name;
  if (stat(folder.c_str(), &status) != 0 || !std::getline(std::ifstream(folder + "/comm"), name)) {
    return fmt::format("process {}", record.l_pid);
  }
  std::ranges::replace_if(
      name, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  const passwd* user = getpwuid(status.st_uid);
  return fmt::format("process {} ({}) of user {}", record.l_pid, name,
                     user != nullptr ? user->pw_name : std::to_string(status.st_uid));
}

}  // namespace

File lock_device(const std::string& path, bool wait) {
  File file = open_lock_file(path);
  if (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) refuse_lock_file(path);
    const std::string held = fmt::format("the board is in use: {} is held by {}", path, holder_of(file));
    if (!wait) fail(Fault::busy, "{}. Give --board-wait to wait for it", held);
    spdlog::info("{}; waiting", held);
    while (flock(file.descriptor(), LOCK_EX) != 0) {
      if (errno != EINTR) refuse_lock_file(path);
    }
  }
  struct flock record = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  fcntl(file.descriptor(), F_SETLK, &record);
  return file;
}

}  // namespace quire::accel::board
