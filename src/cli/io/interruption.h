#pragma once

namespace quire::cli {

// While it lives, a signal that would end the process only sets interrupted(), so that a command can finish cleanly.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static bool interrupted();
};

}  // namespace quire::cli
