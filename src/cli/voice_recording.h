#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "audio/clip.h"
#include "audio/sound_card.h"
#include "audio/turn_detector.h"
#include "cli/voice_console.h"

namespace quire::cli {

struct RecordedQuestion {
  audio::Clip audio;                    // at Whisper's rate, exactly as captured
  std::optional<double> onset_seconds;  // an estimate by amplitude; empty when nothing was loud enough
  int overruns = 0;
  std::chrono::steady_clock::time_point ended;
};

// Plays the cue, then records until the speaker stops or presses Enter. The microphone is closed when it returns.
RecordedQuestion record_question(const std::string& capture_device, audio::Playback& playback, VoiceConsole& console,
                                 audio::TurnOptions turn);

RecordedQuestion load_question(const std::filesystem::path& path, audio::TurnOptions turn);

}  // namespace quire::cli
