#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace quire::hub {

// One download's progress, on stderr: a bar on a terminal, and elsewhere a log line every few seconds.
class Progress {
 public:
  Progress(std::string label, Bytes already, std::optional<Bytes> total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(Bytes done);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  Bytes already_;
  std::optional<Bytes> total_;
  bool terminal_;
  bool drawn_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace quire::hub
