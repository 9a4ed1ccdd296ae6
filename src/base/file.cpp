#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/temporary_folder.h"

namespace quire {
namespace {

[[noreturn]] void fail_with_errno(Fault fault, std::string_view action, const std::string& name) {
  fail(fault, "cannot {} {}: {}", action, name, std::generic_category().message(errno));
}

struct stat status_of(const File& file) {
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) fail_with_errno(Fault::internal, "measure", file.name());
  return status;
}

}  // namespace

File File::open(const std::filesystem::path& path) {
  const int descriptor = TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (descriptor < 0) fail_with_errno(Fault::invalid, "open", path);
  return {descriptor, path};
}

File File::temporary() {
  const std::string folder = temporary_folder();
  std::string path = folder + "/quire-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) fail_with_errno(Fault::internal, "make a temporary file in", folder);
  unlink(path.c_str());
  return {descriptor, "a temporary file"};
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

Bytes File::size() const { return status_of(*this).st_size; }

std::string File::identity() const {
  const struct stat status = status_of(*this);
  return fmt::format("{}:{}:{}.{}:{}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

void File::read_at(Bytes offset, void* out, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got =
        TEMP_FAILURE_RETRY(pread(descriptor_, static_cast<char*>(out) + done, count - done, offset + done));
    if (got < 0) fail_with_errno(Fault::internal, "read", name_);
    if (got == 0) fail(Fault::internal, "{} ends before byte {}", name_, offset + count);
    done += got;
  }
}

void File::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t wrote = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    // A full disk is no fault of ours, and may have room again shortly.
    if (wrote < 0) fail_with_errno(errno == ENOSPC || errno == EDQUOT ? Fault::busy : Fault::internal, "write", name_);
    bytes.remove_prefix(wrote);
  }
}

std::string read_file(const std::filesystem::path& path) {
  const File file = File::open(path);
  std::string bytes;
  std::array<char, 16384> chunk;
  while (const ssize_t got = TEMP_FAILURE_RETRY(read(file.descriptor(), chunk.data(), chunk.size()))) {
    if (got < 0) fail_with_errno(Fault::invalid, "read", path);
    bytes.append(chunk.data(), got);
  }
  return bytes;
}

}  // namespace quire
