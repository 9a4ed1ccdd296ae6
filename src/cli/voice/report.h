#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/voice/recording.h"
#include "tasks/voice/voice_turn.h"

namespace quire::cli {

// Times are seconds from the end of the recording.
struct TurnReport {
  struct Chunk {
    tasks::TtsChunk tts;  // without its samples
    double audio_seconds;
    double ready_at;
  };

  std::string asr_model;
  std::string chat_model;
  tasks::TtsOptions tts;
  std::optional<int> max_new_tokens;
  bool played = false;

  RecordedQuestion question;
  tasks::Heard heard;
  Tokens prompt;
  std::size_t forgotten_messages = 0;
  std::optional<tasks::AnswerSummary> answer;  // empty when nothing was heard
  std::vector<Chunk> chunks;
  std::optional<double> first_audio_at;
  double finished_at = 0;
  std::optional<Error> error;
};

// Writes FOLDER/turn-NNN.wav under the first number that is free, and returns that path.
std::filesystem::path save_question(const std::filesystem::path& folder, const audio::Clip& question);
// Beside the question, as .json.
void save_report(const std::filesystem::path& question_file, const TurnReport& report);

}  // namespace quire::cli
