#include "batch/disk/disk_tier.h"

#include <algorithm>

namespace quire::batch {
namespace {

// The files that the system reads while an earlier one is being checked.
constexpr std::size_t kFilesReadAhead = 16;

}  // namespace

DiskTier::DiskTier(BlockFiles& files, Transfers& transfers, std::mutex& mutex, std::condition_variable& engine_wake)
    : files_(files),
      transfers_(transfers),
      mutex_(mutex),
      engine_wake_(engine_wake),
      saver_([this] { run_saves(); }),
      restorer_([this] { run_restores(); }) {}

void DiskTier::wake() {
  if (!transfers_.saves.empty() || !transfers_.restores.empty()) has_work_.notify_all();
}

void DiskTier::wait_for_saves() {
  std::unique_lock lock(mutex_);
  const std::uint64_t wanted = saves_done_ + transfers_.saves.size();
  wake();
  has_saved_.wait(lock, [&] { return saves_done_ >= wanted; });
}

void DiskTier::stop() {
  if (!saver_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  saver_.join();
  restorer_.join();
}

// A save stays in the queue until it is done, so that the queue's length tells what is left.
void DiskTier::run_saves() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return stopping_ || !transfers_.saves.empty(); });
    if (transfers_.saves.empty()) return;
    const Save next = transfers_.saves.front();
    lock.unlock();
    save(next);
    lock.lock();
    transfers_.saves.pop_front();
    ++saves_done_;
    has_saved_.notify_all();
  }
}

void DiskTier::save(const Save& wanted) {
  if (files_.mark_used(wanted.name, wanted.last_use)) return;
  std::unique_lock sizing(mutex_);
  const Bytes bytes = transfers_.source_of(wanted).size();
  sizing.unlock();
  if (bytes == 0) return;
  files_.save(wanted.name, bytes, wanted.last_use, [&](Bytes offset, std::span<std::byte> piece) {
    const std::scoped_lock lock(mutex_);
    const std::span<const std::byte> block = transfers_.source_of(wanted);
    if (block.empty()) return false;
    std::ranges::copy(block.subspan(offset, piece.size()), piece.begin());
    return true;
  });
}

void DiskTier::run_restores() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return stopping_ || !transfers_.restores.empty(); });
    if (stopping_) return;
    const std::shared_ptr<Restore> restore = std::move(transfers_.restores.front());
    transfers_.restores.pop_front();
    lock.unlock();
    const bool filled = fill(*restore);
    lock.lock();
    if (restore->state == Restore::State::reading)
      restore->state = filled ? Restore::State::filled : Restore::State::failed;
    engine_wake_.notify_one();
  }
}

// It goes on past a damaged file, so that one pass finds them all.
bool DiskTier::fill(const Restore& restore) {
  // Otherwise a save could evict them first.
  for (const Restore::Read& read : restore.reads) files_.mark_used(read.name, read.last_use);
  bool filled = true;
  std::size_t expected = 0;
  for (std::size_t index = 0; index < restore.reads.size(); ++index) {
    const Restore::Read& read = restore.reads[index];
    std::unique_lock sizing(mutex_);
    const Bytes bytes = transfers_.target_of(restore, read).size();
    sizing.unlock();
    if (bytes == 0) return false;
    for (; expected < std::min(index + kFilesReadAhead, restore.reads.size()); ++expected)
      files_.expect(restore.reads[expected].name);
    filled &= files_.load(read.name, bytes, [&](Bytes offset, std::span<std::byte> piece) {
      const std::scoped_lock lock(mutex_);
      const std::span<std::byte> block = transfers_.target_of(restore, read);
      if (block.empty()) return false;
      std::ranges::copy(piece, block.subspan(offset).begin());
      return true;
    });
  }
  return filled;
}

}  // namespace quire::batch
