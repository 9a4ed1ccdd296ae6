#pragma once

#include <chrono>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace quire::audio {

// The kernel holds a child to these: all its private writable memory, and its main stack. The stacks of its other
// threads have the same size and count as data.
inline constexpr Bytes kChildDataBytes = 20 * kMiB;
inline constexpr Bytes kChildStackBytes = 2 * kMiB;

struct ChildOutput {
  std::string output;
  std::string log;  // the start of its standard error
};

// The program ran, and crashed or exited with an error. That is also how one ends that runs out of memory.
class ChildFailure : public Error {
 public:
  explicit ChildFailure(const std::string& message) : Error(Fault::internal, message) {}
};

// Runs a program from PATH, without a shell, with `input` on its standard input. Throws when it cannot start, fails,
// writes without end, outlives `deadline` or is stopped; it is then dead and reaped.
ChildOutput run_child(const std::vector<std::string>& command, std::string_view input,
                      std::chrono::milliseconds deadline, const std::stop_token& stop = {});

}  // namespace quire::audio
