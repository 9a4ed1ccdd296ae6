#include "cli/io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace quire::cli {
namespace {

[[noreturn]] void reject_unwritable(const std::filesystem::path& path) {
  reject("cannot write {}: {}", path.native(), std::generic_category().message(errno));
}

[[noreturn]] void reject_existing(const std::filesystem::path& path) {
  reject("{} exists and is kept: give --overwrite to replace it", path.native());
}

// Such as /dev/null or a pipe, which hold nothing that a write could destroy.
bool is_stream(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::is_character_file(path, absent) || std::filesystem::is_fifo(path, absent);
}

// A hidden file beside `target`, until it is renamed.
class DraftFile {
 public:
  explicit DraftFile(const std::filesystem::path& target)
      : path_(target.parent_path() / fmt::format(".quire-{:08x}.tmp", std::random_device()())),
        file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), target) {
    if (file_.descriptor() < 0) reject_unwritable(target);
  }
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile() { unlink(path_.c_str()); }

  const char* path() const { return path_.c_str(); }

  // A power cut after the rename must not leave an empty file.
  void fill(std::string_view bytes) {
    file_.append(bytes);
    if (fsync(file_.descriptor()) != 0) reject_unwritable(file_.name());
  }

 private:
  std::filesystem::path path_;
  File file_;
};

}  // namespace

bool create_file(const std::filesystem::path& path, std::string_view bytes) {
  DraftFile draft(path);
  draft.fill(bytes);
  if (renameat2(AT_FDCWD, draft.path(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS lacks that flag, and FAT lacks hard links, so neither call serves alone.
  if (errno == EINVAL && link(draft.path(), path.c_str()) == 0) return true;
  if (errno != EEXIST) reject_unwritable(path);
  return false;
}

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const std::filesystem::path target = std::filesystem::weakly_canonical(path);
  DraftFile draft(target);
  struct stat replaced {};
  // A file system without permissions may refuse, and then there are none to keep.
  if (stat(target.c_str(), &replaced) == 0) chmod(draft.path(), replaced.st_mode & ACCESSPERMS);
  draft.fill(bytes);
  if (std::rename(draft.path(), target.c_str()) != 0) reject_unwritable(path);
}

void Outputs::declare(Options& options) {
  options.flag("overwrite",
               "Replace an output file that exists. Without this it is kept, and the exit status is 1. An input is "
               "never replaced.",
               overwrite_);
}

void Outputs::protect_inputs(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    struct stat input {};
    const int result = name == "-" ? fstat(STDIN_FILENO, &input) : stat(name.c_str(), &input);
    if (result == 0) inputs_.emplace(input.st_dev, input.st_ino);
  }
}

void Outputs::check(const std::filesystem::path& path) const {
  if (is_stream(path)) return;
  struct stat output {};
  if (stat(path.c_str(), &output) == 0) {
    if (S_ISDIR(output.st_mode)) reject("cannot write {}: it is a folder", path.native());
    if (inputs_.contains({output.st_dev, output.st_ino})) {
      reject("{} is also an input, and is kept: write somewhere else", path.native());
    }
  }
  if (!overwrite_ && lstat(path.c_str(), &output) == 0) reject_existing(path);
  if (access(std::filesystem::absolute(path).parent_path().c_str(), W_OK) != 0) reject_unwritable(path);
}

void Outputs::write(const std::filesystem::path& path, std::string_view bytes) const {
  check(path);
  if (is_stream(path)) {
    File stream(open(path.c_str(), O_WRONLY | O_CLOEXEC), path);
    if (stream.descriptor() < 0) reject_unwritable(path);
    stream.append(bytes);
  } else if (overwrite_) {
    replace_file(path, bytes);
  } else if (!create_file(path, bytes)) {
    reject_existing(path);
  }
}

}  // namespace quire::cli
