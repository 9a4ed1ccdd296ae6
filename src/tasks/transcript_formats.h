#pragma once

#include <array>
#include <string>
#include <string_view>

#include "tasks/transcript.h"

namespace quire::tasks {

enum class TranscriptFormat { json, text, srt, vtt, verbose_json };

struct TranscriptFormatName {
  TranscriptFormat format;
  std::string_view name;
  std::string_view extension;
  std::string_view content_type;
};

inline constexpr std::array<TranscriptFormatName, 5> kTranscriptFormats{{
    {TranscriptFormat::json, "json", ".json", "application/json"},
    {TranscriptFormat::text, "text", ".txt", "text/plain; charset=utf-8"},
    {TranscriptFormat::srt, "srt", ".srt", "text/plain; charset=utf-8"},
    {TranscriptFormat::vtt, "vtt", ".vtt", "text/vtt; charset=utf-8"},
    {TranscriptFormat::verbose_json, "verbose_json", ".json", "application/json"},
}};

// Throws `invalid` for an unknown name.
const TranscriptFormatName& transcript_format(std::string_view name);

struct TranscriptStyle {
  TranscriptFormat format = TranscriptFormat::json;
  bool translation = false;
  bool words = false;      // in verbose_json
  bool token_ids = false;  // in both JSON formats
};

// Ends with a line break, unless it is a subtitle file without cues.
std::string format_transcript(const Transcript& transcript, const TranscriptStyle& style);

}  // namespace quire::tasks
