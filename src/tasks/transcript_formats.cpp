#include "tasks/transcript_formats.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "audio/samples.h"
#include "base/error.h"
#include "tasks/speech_languages.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// Rounded down, so that no time lies beyond the audio.
std::string cue_time(double seconds, char decimal_mark) {
  const auto total = static_cast<std::int64_t>(seconds * 1000 + 1e-6);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", total / 3'600'000, total / 60'000 % 60, total / 1000 % 60,
                     decimal_mark, total % 1000);
}

// A blank line would end the cue, an arrow would start one, and '<' or '&' would be markup.
std::string cue_text(std::string text, bool vtt) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' '; }, ' ');
  text.erase(0, text.find_first_not_of(' '));
  if (vtt) return text::replace_all(text::replace_all(text::replace_all(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
  // SubRip has no escapes, so a word joiner, which is invisible, breaks the pattern.
  return text::replace_all(text::replace_all(text, "-->", "--\u2060>"), "<", "<\u2060");
}

std::string subtitles(const Transcript& transcript, bool vtt) {
  std::string file = vtt ? "WEBVTT\n\n" : "";
  const char mark = vtt ? '.' : ',';
  int number = 0;
  for (const Segment& segment : transcript.segments) {
    if (!vtt) file += fmt::format("{}\n", ++number);
    file += fmt::format("{} --> {}\n{}\n\n", cue_time(segment.start, mark), cue_time(segment.end, mark),
                        cue_text(segment.text, vtt));
  }
  return file;
}

// Dumped one by one: a tree of a whole long transcript would be many times its text.
void append_element(std::string& array, const nlohmann::ordered_json& element) {
  if (!array.empty()) array += ',';
  array += element.dump();
}

std::string verbose_fields(const Transcript& transcript, const TranscriptStyle& style) {
  const auto rounded = [](float value) { return std::round(static_cast<double>(value) * 1e6) / 1e6; };
  std::string segments;
  std::string words;
  int id = 0;
  for (const Segment& segment : transcript.segments) {
    append_element(segments, {{"id", id++},
                              {"seek", std::lround(segment.window_start * audio::kFramesPerSecond)},
                              {"start", segment.start},
                              {"end", segment.end},
                              {"text", segment.text},
                              {"tokens", segment.tokens},
                              {"temperature", rounded(segment.quality.temperature)},
                              {"avg_logprob", rounded(segment.quality.average_logprob)},
                              {"compression_ratio", rounded(segment.quality.compression_ratio)},
                              {"no_speech_prob", rounded(segment.quality.no_speech_probability)}});
    for (const Word& word : segment.words)
      append_element(words, {{"word", word.text}, {"start", word.start}, {"end", word.end}});
  }
  const std::string language(
      language_name(style.translation || transcript.language.empty() ? "en" : transcript.language));
  return fmt::format(R"(,"task":"{}","language":{},"duration":{},"segments":[{}]{})",
                     style.translation ? "translate" : "transcribe", nlohmann::ordered_json(language).dump(),
                     nlohmann::ordered_json(transcript.duration).dump(), segments,
                     style.words ? fmt::format(R"(,"words":[{}])", words) : "");
}

std::string transcript_json(const Transcript& transcript, const TranscriptStyle& style) {
  std::string body = R"({"text":)" + nlohmann::ordered_json(transcript.text).dump();
  if (style.format == TranscriptFormat::verbose_json) body += verbose_fields(transcript, style);
  if (style.token_ids) body += R"(,"token_ids":)" + nlohmann::ordered_json(transcript.tokens).dump();
  return body + fmt::format(R"(,"usage":{{"type":"duration","seconds":{}}}}})", std::ceil(transcript.duration)) + '\n';
}

}  // namespace

const TranscriptFormatName& transcript_format(std::string_view name) {
  const auto* found = std::ranges::find(kTranscriptFormats, name, &TranscriptFormatName::name);
  if (found != kTranscriptFormats.end()) return *found;
  const std::string_view note = name == "diarized_json" ? " (there are no speaker labels)" : "";
  throw Error(Fault::invalid,
              fmt::format("'response_format' must be json, text, srt, vtt or verbose_json, not '{}'{}", name, note),
              "response_format");
}

std::string format_transcript(const Transcript& transcript, const TranscriptStyle& style) {
  if (style.format == TranscriptFormat::text) return transcript.text + '\n';
  if (style.format == TranscriptFormat::srt || style.format == TranscriptFormat::vtt) {
    return subtitles(transcript, style.format == TranscriptFormat::vtt);
  }
  return transcript_json(transcript, style);
}

}  // namespace quire::tasks
