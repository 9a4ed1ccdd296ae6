#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "batch/disk/block_files.h"

namespace quire::batch {

// Carries out the scheduler's transfers on two threads of its own, so that no step waits for the disk. It takes the
// engine's mutex only to copy one piece of a block.
class DiskTier {
 public:
  // `mutex` guards `transfers`. `engine_wake` is told when a restore has ended.
  DiskTier(BlockFiles& files, Transfers& transfers, std::mutex& mutex, std::condition_variable& engine_wake);
  ~DiskTier() { stop(); }

  // With the mutex held, once there may be new transfers.
  void wake();
  // Until those that are pending now are done.
  void wait_for_saves();
  // Finishes the pending saves first.
  void stop();

 private:
  void run_saves();
  void save(const Save& wanted);
  void run_restores();
  bool fill(const Restore& restore);

  BlockFiles& files_;
  Transfers& transfers_;
  std::mutex& mutex_;
  std::condition_variable& engine_wake_;
  std::condition_variable has_work_;
  std::condition_variable has_saved_;
  std::uint64_t saves_done_ = 0;
  bool stopping_ = false;
  std::thread saver_;
  std::thread restorer_;
};

}  // namespace quire::batch
