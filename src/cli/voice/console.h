#pragma once

#include <optional>
#include <string>

namespace quire::cli {

// The keyboard of `quire voice`. While it lives, a signal that would end the process only sets interrupted(), so that
// the mixer can be restored.
class VoiceConsole {
 public:
  VoiceConsole();
  VoiceConsole(const VoiceConsole&) = delete;
  VoiceConsole& operator=(const VoiceConsole&) = delete;
  ~VoiceConsole();

  static bool interrupted();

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
