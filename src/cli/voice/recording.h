#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "audio/clip.h"
#include "audio/device/sound_card.h"
#include "audio/vad/turn_detector.h"
#include "cli/voice/console.h"

namespace quire::cli {

struct RecordedQuestion {
  audio::Clip audio;                    // at Whisper's rate, exactly as captured
  std::optional<double> onset_seconds;  // empty when no speech was detected
  int overruns = 0;
  std::chrono::steady_clock::time_point ended;
};

// Plays the cue, then records until the speaker stops or presses Enter. The microphone is closed when it returns.
RecordedQuestion record_question(const std::string& capture_device, audio::Playback& playback, VoiceConsole& console,
                                 audio::TurnOptions turn, const audio::VadModel& model);

RecordedQuestion load_question(const std::filesystem::path& path, audio::TurnOptions turn,
                               const audio::VadModel& model);

}  // namespace quire::cli
