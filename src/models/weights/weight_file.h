#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <string_view>

#include "base/file.h"

namespace quire::models {

// An open file of weights, and whether it still holds what was loaded. It stays the same file when its name is given
// to another. Safe from several threads.
class WeightFile {
 public:
  explicit WeightFile(const std::filesystem::path& path);

  const File& file() const { return file_; }

  // As the file was when it was opened. No program can write to it, or put another in its place, and leave this the
  // same.
  const std::string& identity() const { return identity_; }

  // For the end of loading. A new name, link or permission does not count as a write.
  void refuse_if_written_since_opened() const;

  // From now on require_intact() throws, as this does: an `unavailable` Error.
  [[noreturn]] void give_up(std::string_view cause) const;
  void require_intact() const;

 private:
  struct Stamp {
    Bytes size;
    std::int64_t written_seconds;
    std::int64_t written_nanoseconds;
    bool operator==(const Stamp&) const = default;
  };

  Stamp stamp() const;
  [[noreturn]] void fail_as_lost() const;

  File file_;
  Stamp opened_;
  std::string identity_;
  mutable std::atomic<bool> lost_ = false;
};

using WeightFiles = std::set<std::shared_ptr<const WeightFile>>;

}  // namespace quire::models
