#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/voice/report.h"
#include "runtime/asr/asr_model.h"
#include "runtime/service.h"

namespace quire::cli {

inline constexpr int kPlaybackRate = 48'000;  // Open JTalk's, so that Japanese is played as it was made

struct SpokenChatOptions {
  int max_new_tokens = 256;
  std::string instructions;
  tasks::HearingOptions hearing;
  std::string voice_name;
  tasks::TtsOptions tts;                               // for the reports
  std::optional<std::filesystem::path> output_folder;  // for each turn's question and report
};

// The turns of `quire voice`: each question is heard and answered, and the answer is printed and played.
class SpokenChat {
 public:
  // What would fail in every turn fails now, before anybody has spoken. With no `playback`, nothing is played.
  SpokenChat(runtime::Service& service, tasks::TtsEngine& tts, audio::Playback* playback, SpokenChatOptions options);

  // Returns once the reply has been played, so the microphone, which only record_question opens, never hears it.
  void take_turn(RecordedQuestion question);
  bool a_turn_failed() const { return failed_; }

 private:
  // False when there is nothing to answer.
  bool hear(TurnReport& report);
  void answer(TurnReport& report);
  void say(TurnReport::Chunk chunk, TurnReport& report);

  runtime::Service& service_;
  const runtime::AsrModel& asr_model_;
  const runtime::TextModel& chat_model_;
  tasks::TtsEngine& tts_;
  audio::Playback* const playback_;
  const SpokenChatOptions options_;
  tasks::Voice voice_;
  std::vector<text::Message> conversation_;
  bool failed_ = false;
};

}  // namespace quire::cli
