#include "models/weights/packed_cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/progress.h"
#include "models/weights/packed_entries.h"

namespace quire::models {
namespace {

namespace fs = std::filesystem;

// The file is pieces, each followed by its checksum. One is small enough to be checked while it is in the cache.
constexpr Bytes kCachePieceBytes = 256 * kKiB;
// It is a convenience, so it leaves a disk this much for other uses.
constexpr Bytes kDiskBytesLeft = kGiB;
constexpr Bytes kMostBytesInMemory = 4 * kMiB;

std::string_view as_characters(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A draft is locked for as long as its writer lives.
bool is_abandoned_draft(const fs::path& path) {
  if (path.stem().extension() != kPackedSuffix) return false;
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  const File draft(descriptor, path);
  return flock(draft.descriptor(), LOCK_EX | LOCK_NB) == 0;
}

// Removes drafts that a crash left, and the least recently used entries until the rest are at most `most` bytes.
void shrink_folder(const fs::path& folder, Bytes most) {
  std::vector<std::tuple<fs::file_time_type, Bytes, fs::path>> files;
  Bytes total = 0;
  // Another process may be removing them too, and the folder may be read-only.
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, gone)) {
    if (is_abandoned_draft(file.path())) fs::remove(file.path(), gone);
    const Bytes bytes = file.file_size(gone);
    if (gone || file.path().filename().native().find(kPackedSuffix) == std::string::npos) continue;
    files.emplace_back(file.last_write_time(gone), bytes, file.path());
    total += bytes;
  }
  std::ranges::sort(files);
  for (const auto& [used, bytes, path] : files) {
    if (total <= most) return;
    fs::remove(path, gone);
    total -= bytes;
  }
}

}  // namespace

PackedCache::PackedCache(const PackedCacheFolder& folder, const std::string& name, const std::string& key, Bytes bytes,
                         bool may_restore, accel::ThreadPool& threads)
    : path_(folder.path / fmt::format("{:016x}{}", std::hash<std::string>{}(name), kPackedSuffix)),
      key_hash_(std::hash<std::string>{}(key)),
      threads_(&threads) {
  if (folder.path.empty() || folder.limit == 0) return;
  const bool fits = bytes <= folder.limit;
  if (fits && may_restore) open_stored(key);
  if (restores() || !fits) {
    shrink_folder(folder.path, folder.limit);
    return;
  }
  try {
    start_draft(folder, key, bytes);
  } catch (const std::exception& error) {
    give_up_writing(error.what());
  }
}

// The key is the first thing in the file. Any failure means that the entry is absent or stale.
void PackedCache::open_stored(const std::string& key) {
  try {
    File file = File::open(path_);
    std::string stored_key(key.size(), '\0');
    read(file, std::as_writable_bytes(std::span(stored_key)));
    if (stored_key != key) return;
    futimens(file.descriptor(), nullptr);
    stored_ = std::move(file);
  } catch (const Error& error) {
    spdlog::debug("no packed weights to restore: {}", error.what());
  }
}

void PackedCache::start_draft(const PackedCacheFolder& folder, const std::string& key, Bytes bytes) {
  fs::create_directories(folder.path);
  fs::remove(path_);
  shrink_folder(folder.path, folder.limit - bytes);
  struct statfs disk {};
  if (statfs(folder.path.c_str(), &disk) != 0) throw std::system_error(errno, std::generic_category());
  // There it would be a second copy of the weights in memory, outside the plan.
  const bool in_memory = disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC;
  if (in_memory && bytes > kMostBytesInMemory) reject("the folder is in memory");
  if (disk.f_bavail * disk.f_bsize < bytes + std::min(bytes, kDiskBytesLeft)) reject("the disk is nearly full");

  std::string temporary = path_.native() + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC | O_APPEND);
  if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  flock(descriptor, LOCK_EX);
  offset_ = 0;
  write(draft_.emplace(descriptor, temporary), std::as_bytes(std::span(key)));
}

// A piece that is whole, but from another place or another entry, fails too.
std::uint64_t PackedCache::checksum_of(std::span<const std::byte> piece, Bytes offset) const {
  return std::hash<std::string_view>{}(as_characters(piece)) + key_hash_ + offset;
}

void PackedCache::read(const File& file, std::span<std::byte> memory) {
  const Bytes pieces = divide_up(memory.size(), kCachePieceBytes);
  const int tasks = threads_->size();
  // Threads work far apart, so that each faults in its own huge pages.
  threads_->run(tasks, [&](int task, int /*thread*/) {
    for (Bytes index = task * pieces / tasks; index < (task + 1) * pieces / tasks; ++index) {
      const std::span<std::byte> rest = memory.subspan(index * kCachePieceBytes);
      const std::span<std::byte> piece = rest.first(std::min(kCachePieceBytes, rest.size()));
      const Bytes offset = offset_ + index * (kCachePieceBytes + sizeof(std::uint64_t));
      std::uint64_t checksum = 0;
      file.read_at(offset, piece.data(), piece.size());
      file.read_at(offset + piece.size(), &checksum, sizeof checksum);
      if (checksum != checksum_of(piece, offset)) reject("a checksum does not match");
    }
  });
  offset_ += memory.size() + pieces * sizeof(std::uint64_t);
}

void PackedCache::write(File& file, std::span<const std::byte> memory) {
  while (!memory.empty()) {
    const std::span<const std::byte> piece = memory.first(std::min(kCachePieceBytes, memory.size()));
    const std::uint64_t checksum = checksum_of(piece, offset_);
    file.append(as_characters(piece));
    file.append(as_characters(std::as_bytes(std::span(&checksum, 1))));
    offset_ += piece.size() + sizeof checksum;
    memory = memory.subspan(piece.size());
  }
}

void PackedCache::transfer(std::span<std::byte> memory) {
  try {
    if (stored_) {
      read(*stored_, memory);
      Progress::add_to_done(memory.size());
    }
    if (draft_) write(*draft_, memory);
  } catch (const Error& error) {
    if (stored_) fail_as_damaged(error.what());
    give_up_writing(error.what());
  }
}

// No fsync is needed: what a power cut leaves fails its checksums.
void PackedCache::commit() {
  if (stored_ && stored_->size() != offset_) fail_as_damaged("it is too long");
  if (!draft_) return;
  std::error_code error;
  fs::rename(draft_->name(), path_, error);
  if (error) return give_up_writing(error.message());
  draft_.reset();
}

void PackedCache::fail_as_damaged(std::string_view cause) const {
  throw DamagedCacheEntry(fmt::format("{} is damaged ({})", path_.native(), cause));
}

void PackedCache::give_up_writing(std::string_view cause) {
  spdlog::warn("the packed weights are not kept in {}, so the next start is no quicker: {}",
               path_.parent_path().native(), cause);
  abandon();
}

void PackedCache::abandon() {
  std::error_code ignored;
  if (draft_) fs::remove(draft_->name(), ignored);
  draft_.reset();
}

}  // namespace quire::models
