#pragma once

#include <optional>
#include <string>

#include "cli/io/interruption.h"

namespace quire::cli {

// The keyboard of `quire voice`. It holds off signals, so that the mixer can be restored.
class VoiceConsole : public Interruption {
 public:
  // Without blanks around it. Empty at the end of the input, or once interrupted.
  std::optional<std::string> next_line();

  // From now on, an Enter stops the recording. Lines typed before stay for next_line(), so a script can be piped in.
  void watch_for_enter();
  bool enter_pressed();

 private:
  void read_more(int wait_ms);

  std::string typed_;
  std::size_t watched_from_ = 0;  // in typed_
  bool ended_ = false;
};

}  // namespace quire::cli
