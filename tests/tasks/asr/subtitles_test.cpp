#include "tasks/asr/formats/subtitles.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "tasks/asr/formats/transcript_formats.h"

namespace quire::tasks {
namespace {

// Each word takes 0.3 s.
Segment said_from(double start, const std::vector<std::string>& words, std::string_view space = " ") {
  Segment segment{.start = start, .end = start};
  for (const std::string& word : words) {
    segment.text += std::string(space) + word;
    segment.words.push_back({word, segment.end, segment.end + 0.3});
    segment.end += 0.3;
  }
  return segment;
}

TEST(Subtitles, HaveTheirShapeBeyondOneHourAndKeepTextAsText) {
  const Transcript transcript{.segments = {{.start = 3721.58, .end = 3723.0049, .text = " a<b\n\n& c"},
                                           {.start = 3724, .end = 3725, .text = "-->"}}};
  EXPECT_EQ(format_transcript(transcript, {TranscriptFormat::srt}),
            "1\n01:02:01,580 --> 01:02:03,004\na<\u2060b & c\n\n2\n01:02:04,000 --> 01:02:05,000\n--\u2060>\n\n");
  EXPECT_EQ(format_transcript(transcript, {TranscriptFormat::vtt}),
            "WEBVTT\n\n01:02:01.580 --> 01:02:03.004\na&lt;b &amp; c\n\n01:02:04.000 --> 01:02:05.000\n--&gt;\n\n");
  EXPECT_EQ(
      nlohmann::json::parse(format_transcript(transcript, {TranscriptFormat::verbose_json}))["segments"][0]["text"],
      " a<b\n\n& c");
}

TEST(Subtitles, LoseNoMillisecondToBinaryFractions) {
  const Transcript transcript{.segments = {{.start = 0.58, .end = 2.01, .text = " a"}}};
  EXPECT_EQ(format_transcript(transcript, {TranscriptFormat::srt}), "1\n00:00:00,580 --> 00:00:02,010\na\n\n");
}

TEST(Subtitles, BreakAtClausesAndNotAfterATitle) {
  const std::vector<Cue> cues =
      make_cues({.segments = {said_from(
                     1, {"When",  "the",  "letter", "came", "at",   "last,", "nobody", "but", "Mr.",  "Brown",
                         "would", "open", "it.",    "He",   "read", "it",    "twice",  "and", "said", "nothing."})}});
  ASSERT_EQ(cues.size(), 2);
  EXPECT_THAT(cues[0].lines,
              ::testing::ElementsAre("When the letter came at last,", "nobody but Mr. Brown would open it."));
  EXPECT_NEAR(cues[1].start_ms, 4900, 1);
}

TEST(Subtitles, AreHalfAsLongInJapanese) {
  const std::vector<Cue> cues = make_cues({.segments = {said_from(0, std::vector<std::string>(21, "日本"), "")}});
  ASSERT_FALSE(cues.empty());
  for (const Cue& cue : cues) {
    for (const std::string& line : cue.lines) EXPECT_LE(line.size(), 21 * std::string_view("日").size());
  }
}

TEST(Subtitles, KeepEveryLetterWithinTheirLimitsAndLeavePausesEmpty) {
  std::mt19937 random(1);
  Transcript transcript;
  std::string letters;
  for (int count = 0; count < 200; ++count) {
    std::vector<std::string> words(1 + random() % 40);
    for (std::string& word : words) {
      word.assign(1 + random() % (random() % 50 == 0 ? 120 : 9), static_cast<char>('a' + random() % 26));
      letters += word;
    }
    transcript.segments.push_back(said_from(100.0 * count, words));
    if (count % 3 == 0) transcript.segments.back().words.clear();
  }
  std::string shown;
  std::int64_t reached = 0;
  for (const Cue& cue : make_cues(transcript)) {
    EXPECT_GE(cue.start_ms, reached);
    EXPECT_GT(cue.end_ms, cue.start_ms);
    EXPECT_LE(cue.end_ms - cue.start_ms, 7000);
    EXPECT_LE(static_cast<double>(cue.end_ms) / 1000, transcript.segments.at(cue.start_ms / 100'000).end + 0.7);
    EXPECT_LE(cue.lines.size(), 2);
    for (const std::string& line : cue.lines) {
      EXPECT_LE(line.size(), 42);
      shown += line;
    }
    reached = cue.end_ms;
  }
  std::erase(shown, ' ');
  EXPECT_EQ(shown, letters);
}

}  // namespace
}  // namespace quire::tasks
