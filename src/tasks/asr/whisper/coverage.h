#pragma once

#include <vector>

#include "tasks/asr/whisper/reading.h"

// Whether a window's words and its speech account for each other.
namespace quire::tasks {

// The speech that no phrase covers, with a margin: by the phrases' words once they are aligned, else by their times.
std::vector<audio::FrameRange> missed_speech(const audio::Activity& activity, const WindowReading& reading);

// Whether the detector heard speech where the phrase is.
bool lies_on_speech(const audio::Activity& activity, const Phrase& phrase);

// Whether the model was unsure of the phrase's words.
bool is_guessed(const runtime::WhisperFormat& format, const Phrase& phrase);

// Whether the timestamps leave room for doubt, which aligning the words would settle.
bool is_in_doubt(const runtime::WhisperModel& model, const audio::Activity& activity, const WindowReading& reading);

}  // namespace quire::tasks
