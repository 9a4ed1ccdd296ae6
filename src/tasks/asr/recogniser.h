#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "audio/vad/window_cutter.h"
#include "batch/work.h"
#include "tasks/asr/transcription.h"

// The part of a transcription that depends on the model's family.
namespace quire::tasks {

// A window, and why it is decoded.
struct WindowTask {
  audio::Window window;
  // Set for a part of a window that held several languages.
  std::optional<std::string> suspected_language;
  bool passed_over = false;  // a decode of more audio had no words for it
  bool prompted = true;      // it sees the prompt and the earlier text
};

// Text to keep, or a part of a window to decode by itself.
using WindowPiece = std::variant<Segment, WindowTask>;

// What comes of one decode of a window.
struct WindowReview {
  // In order of time. Each part is shorter than the window, or has no prompt where the window had one, so decoding
  // again comes to an end.
  std::vector<WindowPiece> pieces;
  int end = 0;    // the frame up to which the pieces account for the window
  Tokens tokens;  // all that the decode chose
  int prompt_tokens = 0;
};

// Decodes the windows of one recording.
class Recogniser {
 public:
  // Called with the task that was decoded, once the segments of all earlier windows are kept. It gives nothing if the
  // window must be decoded again.
  using Review = std::function<std::optional<WindowReview>(const WindowTask&)>;
  // Called on the engine's thread.
  using OnFinish = std::function<void(const batch::Ending&, Review)>;

  virtual ~Recogniser() = default;
  virtual batch::Work work_for(const WindowTask& task, OnFinish on_finish) = 0;
  // Told of each segment that joins the transcript, in order.
  virtual void keep(const Segment& /*segment*/) {}
  // Called before the first window of each speaker.
  virtual void start_track() = 0;
  // Adds what only it can tell of the whole.
  virtual void complete(Transcript& transcript) const = 0;
};

// Both must outlive it.
std::unique_ptr<Recogniser> make_recogniser(const runtime::AsrModel& model, const TranscriptionOptions& options);

// What decoding a window of that many samples takes beside them.
Bytes decoding_bytes(const runtime::AsrModel& model, const TranscriptionOptions& options, std::size_t samples);

}  // namespace quire::tasks
