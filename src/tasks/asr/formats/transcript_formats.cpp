#include "tasks/asr/formats/transcript_formats.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "audio/samples.h"
#include "base/ascii.h"
#include "base/error.h"
#include "runtime/asr/asr_model.h"
#include "runtime/asr/language_names.h"
#include "tasks/asr/formats/subtitles.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

std::string cue_time(std::int64_t ms, char decimal_mark) {
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60, decimal_mark,
                     ms % 1000);
}

// An arrow would start a cue, and '<' or '&' would be markup.
std::string cue_line(const std::string& text, bool vtt) {
  if (vtt) return text::replace_all(text::replace_all(text::replace_all(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
  // SubRip has no escapes, so a word joiner, which is invisible, breaks the pattern.
  return text::replace_all(text::replace_all(text, "-->", "--\u2060>"), "<", "<\u2060");
}

std::string subtitles(const Transcript& transcript, bool vtt) {
  std::string file = vtt ? "WEBVTT\n\n" : "";
  const char mark = vtt ? '.' : ',';
  int number = 0;
  for (const Cue& cue : make_cues(transcript)) {
    ++number;
    if (!vtt) file += fmt::format("{}\n", number);
    file += fmt::format("{} --> {}\n", cue_time(cue.start_ms, mark), cue_time(cue.end_ms, mark));
    for (const std::string& line : cue.lines) file += cue_line(line, vtt) + '\n';
    file += '\n';
  }
  return file;
}

// Dumped one by one: a tree of a whole long transcript would be many times its text.
void append_element(std::string& array, const nlohmann::ordered_json& element) {
  if (!array.empty()) array += ',';
  array += element.dump();
}

std::string_view shown_language(std::string_view code) {
  return code.empty() ? "unknown" : runtime::language_name(code);
}

std::string verbose_fields(const Transcript& transcript, const TranscriptStyle& style) {
  const auto rounded = [](float value) { return std::round(static_cast<double>(value) * 1e6) / 1e6; };
  std::string segments;
  std::string words;
  for (std::size_t id = 0; id < transcript.segments.size(); ++id) {
    const Segment& segment = transcript.segments[id];
    append_element(segments, {{"id", id},
                              {"seek", std::lround(segment.window_start * audio::kFramesPerSecond)},
                              {"start", segment.start},
                              {"end", segment.end},
                              {"text", segment.text},
                              {"language", shown_language(segment.language)},
                              {"tokens", segment.tokens},
                              {"temperature", rounded(segment.quality.temperature)},
                              {"avg_logprob", rounded(segment.quality.average_logprob)},
                              {"compression_ratio", rounded(segment.quality.compression_ratio)},
                              {"no_speech_prob", rounded(segment.quality.no_speech_probability)}});
    for (const Word& word : segment.words)
      append_element(words, {{"word", word.text}, {"start", word.start}, {"end", word.end}});
  }
  const bool says_english = style.translation || (transcript.language.empty() && transcript.segments.empty());
  const std::string language(says_english ? shown_language("en") : shown_language(transcript.language));
  return fmt::format(R"(,"task":"{}","language":{},"duration":{},"segments":[{}]{})",
                     style.translation ? "translate" : "transcribe", nlohmann::ordered_json(language).dump(),
                     nlohmann::ordered_json(transcript.duration).dump(), segments,
                     style.words ? fmt::format(R"(,"words":[{}])", words) : "");
}

std::string diarized_fields(const Transcript& transcript) {
  std::string segments;
  int index = 0;
  for (const Segment& segment : transcript.segments) append_element(segments, diarized_segment(segment, index++));
  return fmt::format(R"(,"task":"transcribe","duration":{},"segments":[{}])",
                     nlohmann::ordered_json(transcript.duration).dump(), segments);
}

// A to Z, and then AA and so on.
std::string speaker_label(int speaker) {
  constexpr int kLetters = 26;
  return (speaker < kLetters ? "" : speaker_label(speaker / kLetters - 1)) +
         static_cast<char>('A' + speaker % kLetters);
}

std::string transcript_json(const Transcript& transcript, const TranscriptStyle& style) {
  std::string body = R"({"text":)" + nlohmann::ordered_json(transcript.text).dump();
  if (style.format == TranscriptFormat::verbose_json) body += verbose_fields(transcript, style);
  if (style.format == TranscriptFormat::diarized_json) body += diarized_fields(transcript);
  if (const std::vector<std::string> warnings = transcript.warnings.texts(); !warnings.empty()) {
    body += R"(,"warnings":)" + nlohmann::ordered_json(warnings).dump();
  }
  if (style.token_ids) body += R"(,"token_ids":)" + nlohmann::ordered_json(transcript.tokens).dump();
  return body + fmt::format(R"(,"usage":{{"type":"duration","seconds":{}}}}})", std::ceil(transcript.duration)) + '\n';
}

}  // namespace

const TranscriptFormatName& transcript_format(std::string_view name) {
  const auto* found = std::ranges::find(kTranscriptFormats, name, &TranscriptFormatName::name);
  if (found != kTranscriptFormats.end()) return *found;
  throw Error(
      Fault::invalid,
      fmt::format("'response_format' must be json, text, srt, vtt, verbose_json or diarized_json, not '{}'", name),
      "response_format");
}

void prepare_for_format(TranscriptFormat format, const runtime::AsrModel& model, TranscriptionOptions& options) {
  options.diarize = format == TranscriptFormat::diarized_json;
  const bool timed_by_words = options.diarize || format == TranscriptFormat::srt || format == TranscriptFormat::vtt;
  if (timed_by_words && model.times_words()) options.word_timestamps = true;
}

nlohmann::ordered_json diarized_segment(const Segment& segment, int index) {
  return {{"type", "transcript.text.segment"},
          {"id", fmt::format("seg_{}", index)},
          {"start", segment.start},
          {"end", segment.end},
          {"speaker", speaker_label(segment.speaker)},
          {"text", trim(segment.text)}};
}

nlohmann::ordered_json progress_event(const TranscriptionEvent& event, bool diarized) {
  nlohmann::ordered_json progress{{"type", "transcript.progress"}, {"seconds", event.seconds_done}};
  if (event.claimed_seconds) progress["duration"] = *event.claimed_seconds;
  if (diarized) progress["speaker"] = speaker_label(event.speaker);
  nlohmann::ordered_json& segments = progress["segments"] = nlohmann::ordered_json::array();
  for (const Segment& segment : event.segments) {
    segments.push_back({{"start", segment.start},
                        {"end", segment.end},
                        {"text", segment.text},
                        {"language", shown_language(segment.language)}});
    if (diarized) segments.back()["speaker"] = speaker_label(segment.speaker);
  }
  return progress;
}

std::string format_transcript(const Transcript& transcript, const TranscriptStyle& style) {
  if (style.format == TranscriptFormat::text) return transcript.text + '\n';
  if (style.format == TranscriptFormat::srt || style.format == TranscriptFormat::vtt) {
    return subtitles(transcript, style.format == TranscriptFormat::vtt);
  }
  return transcript_json(transcript, style);
}

}  // namespace quire::tasks
