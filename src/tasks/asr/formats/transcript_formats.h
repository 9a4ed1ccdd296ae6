#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "tasks/asr/transcript.h"
#include "tasks/asr/transcription.h"

namespace quire::tasks {

enum class TranscriptFormat { json, text, srt, vtt, verbose_json, diarized_json };

struct TranscriptFormatName {
  TranscriptFormat format;
  std::string_view name;
  std::string_view extension;
  std::string_view content_type;

  bool is_json() const { return extension == ".json"; }
};

inline constexpr std::array<TranscriptFormatName, 6> kTranscriptFormats{{
    {TranscriptFormat::json, "json", ".json", "application/json"},
    {TranscriptFormat::text, "text", ".txt", "text/plain; charset=utf-8"},
    {TranscriptFormat::srt, "srt", ".srt", "text/plain; charset=utf-8"},
    {TranscriptFormat::vtt, "vtt", ".vtt", "text/vtt; charset=utf-8"},
    {TranscriptFormat::verbose_json, "verbose_json", ".json", "application/json"},
    {TranscriptFormat::diarized_json, "diarized_json", ".json", "application/json"},
}};

// Throws `invalid` for an unknown name.
const TranscriptFormatName& transcript_format(std::string_view name);

// Asks for what the format is made from: speakers, and word times where the model can give them.
void prepare_for_format(TranscriptFormat format, const runtime::AsrModel& model, TranscriptionOptions& options);

struct TranscriptStyle {
  TranscriptFormat format = TranscriptFormat::json;
  bool translation = false;
  bool words = false;      // in verbose_json
  bool token_ids = false;  // in the JSON formats
};

// One of diarized_json's segments, which is also its event in a stream.
nlohmann::ordered_json diarized_segment(const Segment& segment, int index);
// How far a stream has come, with the segments that are new.
nlohmann::ordered_json progress_event(const TranscriptionEvent& event, bool diarized);

// Ends with a line break, unless it is a subtitle file without cues.
std::string format_transcript(const Transcript& transcript, const TranscriptStyle& style);

}  // namespace quire::tasks
