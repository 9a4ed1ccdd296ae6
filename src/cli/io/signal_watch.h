#pragma once

#include <csignal>
#include <initializer_list>
#include <utility>
#include <vector>

namespace quire::cli {

// While it lives, these signals are only noted, on whichever thread they arrive. One that is ignored stays so.
class SignalWatch {
 public:
  SignalWatch(std::initializer_list<int> numbers);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  // Whether that signal has come since the last call.
  static bool take(int number);
  // Waits until `descriptor` can be read, which gives true, or a watched signal comes.
  static bool wait_for_input(int descriptor);

 private:
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

}  // namespace quire::cli
