#include "tasks/asr/window_pieces.h"

#include <algorithm>
#include <utility>

namespace quire::tasks {

void WindowPieces::add(Segment segment, int place, audio::FrameRange frames, std::span<const TimedWord> words) {
  while (!parts_.empty() && parts_.front().frames.middle() <= place) add_next_part();

  const int latest = parts_.empty() ? end_ : parts_.front().frames.start;
  const auto seconds_at = [&](int frame) { return window_.seconds_at(std::min(std::max(frame, reached_), latest)); };
  segment.window_start = window_.seconds_at(0);
  segment.start = seconds_at(frames.start);
  segment.end = seconds_at(frames.end);
  for (const TimedWord& word : words) {
    segment.words.push_back({word.text, seconds_at(word.frames.start), seconds_at(word.frames.end)});
  }
  pieces_.emplace_back(std::move(segment));
}

std::vector<WindowPiece> WindowPieces::take() {
  while (!parts_.empty()) add_next_part();
  return std::move(pieces_);
}

void WindowPieces::add_next_part() {
  const WindowPart part = parts_.front();
  pieces_.emplace_back(
      WindowTask{.window = window_.part(part.frames), .passed_over = !part.prompted, .prompted = part.prompted});
  reached_ = part.frames.end;
  parts_ = parts_.subspan(1);
}

}  // namespace quire::tasks
