#pragma once

#include <span>
#include <vector>

#include "tasks/asr/recogniser.h"
#include "tasks/asr/words.h"

namespace quire::tasks {

// A part of a window that is to be decoded by itself.
struct WindowPart {
  audio::FrameRange frames;
  bool prompted = false;  // only for speech that did have words: the rest was passed over
};

// Puts a window's segments, and the parts between them, in order of time. Neither reaches into the other's time.
class WindowPieces {
 public:
  // The window and the parts, which are in order, must outlive this. No segment goes beyond the frame `end`.
  WindowPieces(const audio::Window& window, std::span<const WindowPart> parts, int end)
      : window_(window), parts_(parts), end_(end) {}

  // Adds the next segment, after the parts whose middle is at or before the frame `place`. It gives the segment its
  // times, from `frames`, and these words.
  void add(Segment segment, int place, audio::FrameRange frames, std::span<const TimedWord> words);
  // With the parts that are left.
  std::vector<WindowPiece> take();

 private:
  void add_next_part();

  const audio::Window& window_;
  std::span<const WindowPart> parts_;  // that are yet to be added
  const int end_;
  int reached_ = 0;  // the end of the last part that was added
  std::vector<WindowPiece> pieces_;
};

}  // namespace quire::tasks
