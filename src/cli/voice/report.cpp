#include "cli/voice/report.h"

#include <nlohmann/json.hpp>

#include "audio/codec/encoder.h"
#include "cli/io/output_file.h"
#include "cli/io/report_json.h"

namespace quire::cli {
namespace {

using ReportJson = nlohmann::ordered_json;

ReportJson message_or_null(const std::optional<Error>& error) {
  return error ? ReportJson(error->what()) : ReportJson();
}

ReportJson describe_times(const TurnReport& report, const tasks::AnswerSummary& answer) {
  double synthesis = 0;
  for (const TurnReport::Chunk& chunk : report.chunks) synthesis += chunk.tts.synthesis_seconds;
  const std::optional<double> onset = report.question.onset_seconds;
  return {{"recognition", report.heard.seconds},
          {"first_token", answer.first_token_seconds},
          {"cached_decoder", answer.seconds},
          {"synthesis", synthesis},
          {"first_audio", or_null(report.first_audio_at)},
          {"processing", report.finished_at},
          {"onset_to_reply_end",
           onset ? ReportJson(report.question.audio.seconds() - *onset + report.finished_at) : ReportJson()}};
}

ReportJson describe_chunks(const TurnReport& report) {
  ReportJson chunks = ReportJson::array();
  for (const auto& [chunk, audio_seconds, ready_at] : report.chunks) {
    chunks.push_back({{"text", chunk.text},
                      {"spoken", chunk.spoken},
                      {"audio_seconds", audio_seconds},
                      {"synthesis_seconds", chunk.synthesis_seconds},
                      {"ready_seconds", ready_at},
                      {"error", message_or_null(chunk.error)}});
  }
  return chunks;
}

std::string spoken_text_of(const TurnReport& report) {
  std::string text;
  for (const TurnReport::Chunk& chunk : report.chunks) {
    if (!chunk.tts.error && !chunk.tts.spoken.empty()) text += (text.empty() ? "" : " ") + chunk.tts.spoken;
  }
  return text;
}

}  // namespace

std::filesystem::path save_question(const std::filesystem::path& folder, const audio::Clip& question) {
  const std::string wav = encode(question, audio::Encoding::wav, question.rate);
  for (int number = 1;; ++number) {
    const std::string stem = folder / fmt::format("turn-{:03}", number);
    if (std::filesystem::exists(stem + ".wav") || std::filesystem::exists(stem + ".json")) continue;
    // Another run in the same folder may have taken the number since.
    if (create_file(stem + ".wav", wav)) return stem + ".wav";
  }
}

void save_report(const std::filesystem::path& question_file, const TurnReport& report) {
  const tasks::AnswerSummary answer = report.answer.value_or(tasks::AnswerSummary{});
  const ReportJson json{
      {"wav", question_file.filename()},
      {"speech_model", report.asr_model},
      {"chat_model", report.chat_model},
      {"speech_stream", report.tts.stream},
      {"speech_jobs", report.tts.jobs},
      {"max_new_tokens", or_null(report.max_new_tokens)},
      {"played", report.played},
      {"recording",
       {{"seconds", report.question.audio.seconds()},
        {"onset_seconds", or_null(report.question.onset_seconds)},
        {"overruns", report.question.overruns}}},
      {"language", report.heard.transcript.language},
      {"transcript", report.heard.transcript.text},
      {"reply", answer.text},
      {"spoken_text", spoken_text_of(report)},
      {"ended_by_cap", answer.finish == tasks::FinishReason::length},
      {"error", message_or_null(report.error)},
      {"seconds", describe_times(report, answer)},
      {"chunks", describe_chunks(report)},
      {"forgotten_messages", report.forgotten_messages},
      {"cached_tokens", answer.cached_tokens},
      {"transcript_tokens", report.heard.transcript.tokens},
      {"prompt_tokens", report.prompt},
      {"chat_tokens", answer.tokens},
  };
  const std::filesystem::path path = std::filesystem::path(question_file).replace_extension(".json");
  if (!create_file(path, json.dump(2, ' ', false, ReportJson::error_handler_t::replace) + "\n")) {
    reject("{} appeared during the turn and is kept, so the report is not saved", path.native());
  }
}

}  // namespace quire::cli
