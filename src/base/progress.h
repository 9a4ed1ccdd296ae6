#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace quire {

// Shows how far a long job has come: as a bar in the log's status line, or without one as log lines, ever more rarely.
// It belongs to the thread that made it.
class Progress {
 public:
  struct Job {
    std::string label;  // "loading NAME"
    std::optional<std::uint64_t> total;
    std::uint64_t done = 0;     // by an earlier run
    bool counts_bytes = false;  // their count and rate are then shown too
  };

  explicit Progress(Job job);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void set_done(std::uint64_t done);

  // For code that is deep inside a job. They apply to this thread's latest Progress, if it has one.
  static void add_to_done(std::uint64_t amount);
  static void add_to_total(std::uint64_t amount);

 private:
  using Clock = std::chrono::steady_clock;

  int percent() const;
  std::string figures() const;
  void show();

  Job job_;
  const std::uint64_t done_at_start_;
  const bool has_bar_;
  Progress* const outer_;
  const Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  Clock::duration interval_;
};

}  // namespace quire
