#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "accel/thread_pool.h"
#include "base/file.h"

namespace quire::models {

// A folder of packed weights, with a file for each model and way of packing it.
struct PackedCacheFolder {
  std::filesystem::path path;
  Bytes limit = 0;  // of all its files. The least recently used go first
};

// Thrown while restoring. Loading must start again, with `may_restore` false.
struct DamagedCacheEntry : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One model's entry, for one loading. Loading calls transfer() on everything that packing makes, always in one order.
// If the entry is there, those calls fill the memory and nothing need be packed. If not, they write it.
class PackedCache {
 public:
  // Keeps nothing.
  PackedCache() = default;
  // `name` picks the file, and `key` is all that its contents depend on. They will be about `bytes` long.
  PackedCache(const PackedCacheFolder& folder, const std::string& name, const std::string& key, Bytes bytes,
              bool may_restore, accel::ThreadPool& threads);
  PackedCache(const PackedCache&) = delete;
  PackedCache& operator=(const PackedCache&) = delete;
  ~PackedCache() { abandon(); }

  bool restores() const { return stored_.has_value(); }

  // A failure to write only costs the entry.
  void transfer(std::span<std::byte> memory);
  template <typename Value>
  void transfer(std::vector<Value>& values) {
    transfer(std::as_writable_bytes(std::span(values)));
  }

  // For when loading has succeeded. Only now can another process find a new entry.
  void commit();

 private:
  void open_stored(const std::string& key);
  void start_draft(const PackedCacheFolder& folder, const std::string& key, Bytes bytes);
  std::uint64_t checksum_of(std::span<const std::byte> piece, Bytes offset) const;
  void read(const File& file, std::span<std::byte> memory);
  void write(File& file, std::span<const std::byte> memory);
  [[noreturn]] void fail_as_damaged(std::string_view cause) const;
  void give_up_writing(std::string_view cause);
  void abandon();

  std::filesystem::path path_;
  std::uint64_t key_hash_ = 0;
  accel::ThreadPool* threads_ = nullptr;
  std::optional<File> stored_;
  std::optional<File> draft_;  // under a temporary name
  Bytes offset_ = 0;
};

}  // namespace quire::models
