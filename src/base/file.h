#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.h"

namespace quire {

// Owns a file descriptor. Every failure is an Error that names the file.
class File {
 public:
  static File open(const std::filesystem::path& path);
  // An unlinked file on disk, under $TMPDIR or /var/tmp (/tmp is often memory).
  static File temporary();

  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }
  Bytes size() const;
  // Its inode, size and times. Among them is the time of its last change, which no program can set.
  std::string identity() const;

  // Reads exactly `count` bytes. Safe from several threads.
  void read_at(Bytes offset, void* out, std::size_t count) const;
  void append(std::string_view bytes);

 private:
  int descriptor_;
  std::string name_;
};

std::string read_file(const std::filesystem::path& path);

}  // namespace quire
