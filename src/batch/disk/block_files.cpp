#include "batch/disk/block_files.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>
#include <vector>

#include "base/arithmetic.h"

namespace quire::batch {
namespace {

namespace fs = std::filesystem;

// A file is pieces, each followed by its checksum. One is small enough to be moved while the engine's mutex is held.
constexpr Bytes kBlockPieceBytes = 256 * kKiB;
using Checksum = std::uint64_t;

// The user's folder may hold other things, and be open to others.
constexpr std::string_view kOwnFolder = "quire-prefixes";
constexpr std::string_view kDraftName = "draft";
// Each file costs the index some memory, so tiny ones must not be too many.
constexpr std::size_t kMostBlockFiles = 32'768;
// It is a convenience, so it leaves a disk this much for other uses.
constexpr Bytes kBytesLeftOnDisk = 256 * kMiB;

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

Bytes file_bytes_for(Bytes block_bytes) {
  return block_bytes + divide_up(block_bytes, kBlockPieceBytes) * sizeof(Checksum);
}

// A piece that is whole, but from another place or another block's file, fails too.
Checksum checksum_of_piece(std::span<const std::byte> piece, const BlockName& name, Bytes offset) {
  const std::string_view characters(reinterpret_cast<const char*>(piece.data()), piece.size());
  return std::hash<std::string_view>{}(characters) + std::hash<std::string>{}(name.file_name()) + offset;
}

void set_last_use(const fs::path& path, LastUse last_use) {
  std::error_code gone;
  fs::last_write_time(path, fs::file_time_type::clock::from_sys(last_use), gone);
}

File open_private_folder(const fs::path& folder) {
  if (fs::create_directories(folder.parent_path())) fs::permissions(folder.parent_path(), fs::perms::owner_all);
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_errno();
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) throw_errno();
  File opened(descriptor, folder);
  struct stat status {};
  if (fstat(descriptor, &status) != 0) throw_errno();
  // Whoever can write there can choose what the model has read.
  if (status.st_uid != geteuid()) reject("it belongs to another user");
  if (fchmod(descriptor, S_IRWXU) != 0) throw_errno();
  return opened;
}

}  // namespace

std::unique_ptr<BlockFiles> BlockFiles::open(const DiskCacheOptions& options) {
  if (options.folder.empty()) return nullptr;
  const fs::path folder = fs::path(options.folder) / kOwnFolder;
  try {
    File lock = open_private_folder(folder);
    if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) == 0)
      return std::unique_ptr<BlockFiles>(new BlockFiles(folder, std::move(lock), options.limit));
  } catch (const std::exception& error) {
    fail(Fault::usage, "--prefix-cache-dir: cannot use {}: {}", folder.native(), error.what());
  }
  spdlog::warn("no prefixes are kept on disk: another process is using {}", folder.native());
  return nullptr;
}

BlockFiles::BlockFiles(fs::path folder, File lock, Bytes limit)
    : folder_(std::move(folder)), lock_(std::move(lock)), limit_(limit) {
  std::error_code ignored;
  fs::remove(folder_ / kDraftName, ignored);
  const LastUse now = LastUse::clock::now();
  for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
    const std::optional<BlockName> name = BlockName::of_file(file.path().filename().native());
    if (!name || !fs::is_regular_file(file.symlink_status())) continue;
    // A board without a clock may start in the past, and its files must still age.
    const LastUse last_use = std::min(now, fs::file_time_type::clock::to_sys(file.last_write_time()));
    record(*name, {.bytes = file.file_size(), .last_use = last_use});
  }
  make_room(0, LastUse::max());
}

bool BlockFiles::contains(const BlockName& name) const {
  const std::scoped_lock lock(mutex_);
  return records_.contains(name);
}

Bytes BlockFiles::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

void BlockFiles::record(const BlockName& name, Record record) {
  const std::scoped_lock lock(mutex_);
  records_.emplace(name, record);
  by_age_.emplace(record.last_use, name);
  bytes_ += record.bytes;
}

void BlockFiles::forget(const BlockName& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = records_.find(name);
  if (found == records_.end()) return;
  by_age_.erase({found->second.last_use, name});
  bytes_ -= found->second.bytes;
  records_.erase(found);
}

void BlockFiles::remove(const BlockName& name) {
  std::error_code gone;
  fs::remove(path_of(name), gone);
  forget(name);
}

bool BlockFiles::make_room(Bytes bytes, LastUse newcomer) {
  if (bytes > limit_) return false;
  while (true) {
    std::unique_lock lock(mutex_);
    if (bytes_ + bytes <= limit_ && records_.size() < kMostBlockFiles) return true;
    const auto [last_use, oldest] = *by_age_.begin();
    lock.unlock();
    if (last_use >= newcomer) return false;
    remove(oldest);
  }
}

bool BlockFiles::mark_used(const BlockName& name, LastUse last_use) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found = records_.find(name);
    if (found == records_.end()) return false;
    if (last_use <= found->second.last_use) return true;
    by_age_.erase({found->second.last_use, name});
    by_age_.emplace(last_use, name);
    found->second.last_use = last_use;
  }
  set_last_use(path_of(name), last_use);
  return true;
}

void BlockFiles::save(const BlockName& name, Bytes block_bytes, LastUse last_use, const Mover& fetch) {
  if (!make_room(file_bytes_for(block_bytes), last_use)) return;
  try {
    write_file(name, block_bytes, last_use, fetch);
  } catch (const std::exception& error) {
    if (!has_warned_) spdlog::warn("a prefix is not kept in {}: {}", folder_.native(), error.what());
    has_warned_ = true;
  }
  std::error_code gone;
  fs::remove(folder_ / kDraftName, gone);
}

// No fsync is needed: what a power cut leaves fails its checksums.
void BlockFiles::write_file(const BlockName& name, Bytes block_bytes, LastUse last_use, const Mover& fetch) {
  if (fs::space(folder_).available < block_bytes + kBytesLeftOnDisk) reject("the disk is nearly full");
  const fs::path draft = folder_ / kDraftName;
  const int descriptor = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) throw_errno();
  File file(descriptor, draft);
  std::vector<std::byte> buffer(std::min(kBlockPieceBytes, block_bytes) + sizeof(Checksum));
  for (Bytes offset = 0; offset < block_bytes; offset += kBlockPieceBytes) {
    const std::span piece = std::span(buffer).first(std::min(kBlockPieceBytes, block_bytes - offset));
    if (!fetch(offset, piece)) return;
    const Checksum checksum = checksum_of_piece(piece, name, offset);
    std::memcpy(&buffer[piece.size()], &checksum, sizeof checksum);
    file.append({reinterpret_cast<const char*>(buffer.data()), piece.size() + sizeof checksum});
  }
  set_last_use(draft, last_use);
  fs::rename(draft, path_of(name));
  record(name, {.bytes = file_bytes_for(block_bytes), .last_use = last_use});
}

bool BlockFiles::load(const BlockName& name, Bytes block_bytes, const Mover& deliver) {
  try {
    const File file = File::open(path_of(name));
    if (file.size() != file_bytes_for(block_bytes)) reject("{} has the wrong size", file.name());
    std::vector<std::byte> buffer(std::min(kBlockPieceBytes, block_bytes) + sizeof(Checksum));
    for (Bytes offset = 0; offset < block_bytes; offset += kBlockPieceBytes) {
      const std::span piece = std::span(buffer).first(std::min(kBlockPieceBytes, block_bytes - offset));
      file.read_at(file_bytes_for(offset), buffer.data(), piece.size() + sizeof(Checksum));
      const Checksum checksum = checksum_of_piece(piece, name, offset);
      if (std::memcmp(&buffer[piece.size()], &checksum, sizeof checksum) != 0) reject("{} is damaged", file.name());
      if (!deliver(offset, piece)) return false;
    }
    return true;
  } catch (const Error& error) {
    spdlog::warn("a cached prefix is computed again: {}", error.what());
    remove(name);
    return false;
  }
}

void BlockFiles::expect(const BlockName& name) const {
  const File file(::open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC), {});
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_WILLNEED);
}

}  // namespace quire::batch
