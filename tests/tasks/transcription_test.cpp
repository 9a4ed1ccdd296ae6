#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "support/files.h"
#include "tasks/asr/speech_format.h"
#include "tasks/asr/speech_rules.h"
#include "tasks/asr/speech_words.h"
#include "tasks/asr/transcript_formats.h"

namespace quire::tasks {
namespace {

using ::testing::ElementsAre;

ServedModel whisper_text_only(const std::string& name = "whisper-80") {
  const auto folder = testing::fixture("models/" + name);
  ServedModel model{.tokenizer = text::Tokenizer::load(folder)};
  model.speech = std::make_shared<SpeechFormat>(folder, model.tokenizer, 80, 1908,
                                                execution::KvLayout{.layers = 2, .kv_heads = 2});
  return model;
}

class Whisper : public ::testing::Test {
 protected:
  Token at(double seconds) const {
    return format.special.first_timestamp + static_cast<Token>(std::lround(seconds * 50));
  }

  // The first and last token of each run that may come next.
  std::vector<std::pair<Token, Token>> allowed_after(const Tokens& chosen, bool timestamps = true) const {
    std::vector<float> scores(at(30) + 1);
    mask_forbidden(format, chosen, timestamps, scores);
    std::vector<std::pair<Token, Token>> runs;
    for (Token token = word; token < std::ssize(scores); ++token) {
      if (scores[token] < 0) continue;
      if (runs.empty() || runs.back().second != token - 1) runs.emplace_back(token, token);
      runs.back().second = token;
    }
    return runs;
  }

  // 30 s, with unbroken speech up to `spoken`.
  static audio::Window window(double spoken, bool ends_in_speech) {
    audio::Samples samples(audio::kWindowSamples);
    for (int i = 0; i < std::ssize(samples); ++i) {
      const bool loud = audio::seconds_of(i) < spoken && i / audio::kFrameSamples % 60 < 54;
      samples[i] = (loud ? 0.3F : 0.001F) * static_cast<float>(std::sin(0.3 * i));
    }
    samples.resize(ends_in_speech ? samples.size() : samples.size() - audio::kSpeechRate);
    if (ends_in_speech)
      std::transform(samples.begin(), samples.begin() + 32000, samples.begin(), [](float x) { return x / 20; });
    return {0, samples, ends_in_speech};
  }

  WindowReading read(const Tokens& tokens, double spoken, bool ends_in_speech = false) const {
    return read_window(model, window(spoken, ends_in_speech), tokens);
  }

  const ServedModel model = whisper_text_only();
  const SpeechFormat& format = *model.speech;
  const Token word = 256;  // whole characters, and above every suppressed text token
  const Token end = format.special.end;
};

TEST_F(Whisper, TakesLanguagesAsPeopleTypeThem) {
  for (const char* typed : {"en", "EN", "en-US", "en_us", "English", " english\n"})
    EXPECT_EQ(format.language_code(typed), "en");
  EXPECT_EQ(format.language_code("zh-Hant-TW"), "zh");
  EXPECT_EQ(format.language_code("nb-NO"), "no");
  EXPECT_EQ(format.language_code(""), std::nullopt);
  EXPECT_EQ(format.language_code("Auto"), std::nullopt);
  EXPECT_ERROR(format.language_code("klingon"), "'language' is 'klingon'");
  EXPECT_ERROR(format.language_code("yue"), "does not know");
}

TEST_F(Whisper, OpensATranscriptAsTheCheckpointExpects) {
  EXPECT_THAT(format.opening("ja", true, false), ElementsAre(301, 309, 401, 406));
  const ServedModel english = whisper_text_only("whisper-en");
  EXPECT_THAT(english.speech->opening("en", false, true), ElementsAre(301));
  EXPECT_EQ(english.speech->language_code(""), "en");
  EXPECT_ERROR(english.speech->language_code("ja"), "only English");
}

TEST_F(Whisper, TimestampsComeInPairsAndMoveForward) {
  using Run = std::pair<Token, Token>;
  EXPECT_THAT(allowed_after({}), ElementsAre(Run{at(0), at(1)}));
  EXPECT_THAT(allowed_after({at(1)}), ElementsAre(Run{word, end}));
  EXPECT_THAT(allowed_after({at(1), word}), ElementsAre(Run{word, end}, Run{at(1.02), at(30)}));
  EXPECT_THAT(allowed_after({at(1), word, at(2)}), ElementsAre(Run{end, end}, Run{at(2), at(30)}));
  EXPECT_THAT(allowed_after({at(1), word, at(2), at(2)}), ElementsAre(Run{word, end}));
  EXPECT_THAT(allowed_after({}, false), ElementsAre(Run{word, end - 1}));
}

TEST_F(Whisper, DecodesAgainOnlyWhenSpeechIsLeft) {
  const Tokens done{at(0), word, at(20), end};
  const Tokens announced{at(0), word, at(20), at(20), end};
  EXPECT_EQ(read(done, 20.6).resume, std::nullopt);
  EXPECT_EQ(read(announced, 20).resume, std::nullopt);
  EXPECT_EQ(read(announced, 20.8).resume, 2000);
  EXPECT_EQ(read(done, 25).resume, 2000);
}

TEST_F(Whisper, OwesTextOnlyForSpeechThatEndsInTheWindow) {
  EXPECT_NEAR(announcements_end(window(20, /*ends_in_speech=*/false)), 1960, 2);
  EXPECT_EQ(announcements_end(window(30, /*ends_in_speech=*/true)), 0);
}

TEST_F(Whisper, KeepsAnUnclosedSegmentUnlessItWillBeDecodedAgain) {
  const Tokens unclosed{at(0), word, at(20), at(20), word, end};
  EXPECT_EQ(read(unclosed, 25).phrases.size(), 2);
  EXPECT_EQ(read(unclosed, 25).resume, std::nullopt);
  for (const Tokens& tokens : {unclosed, Tokens{at(0), word, at(20), at(20), word, at(30), end}}) {
    const WindowReading reading = read(tokens, 30, /*ends_in_speech=*/true);
    EXPECT_EQ(reading.phrases.size(), 1);
    EXPECT_EQ(reading.resume, 2000);
  }
}

TEST_F(Whisper, DropsARepeatedPhraseOnlyWhereNothingIsLoud) {
  const Tokens twice{at(0), word, at(2), at(2), word, at(4), end};
  EXPECT_EQ(read(twice, 4).phrases.size(), 2);
  EXPECT_EQ(read(twice, 1.98).phrases.size(), 1);
}

TEST_F(Whisper, NeverEndsASegmentInsideACharacter) {
  Tokens tokens = model.tokenizer.encode("語", {.add_special = false});
  ASSERT_GT(tokens.size(), 1);
  tokens.insert(tokens.begin() + 1, {at(1), at(1)});
  tokens.insert(tokens.begin(), at(0));
  tokens.insert(tokens.end(), {at(2), end});
  const WindowReading reading = read(tokens, 2);
  ASSERT_EQ(reading.phrases.size(), 1);
  EXPECT_EQ(reading.phrases[0].frames, (audio::FrameRange{0, 200}));
}

TEST(Repetition, IsFoundInTokensAndInTextWithoutSpaces) {
  Tokens tokens{1, 2, 3};
  for (int repeat = 0; repeat < 11; ++repeat) tokens.insert(tokens.end(), {7, 8, 9, 10});
  EXPECT_EQ(looping_tail(tokens), 0);
  tokens.insert(tokens.end(), {7, 8, 9, 10});
  EXPECT_EQ(looping_tail(tokens), 44);
  std::string text;
  for (int repeat = 0; repeat < 8; ++repeat) text += "ありがとうございました";
  EXPECT_GT(compression_ratio(text), 2.4);
  EXPECT_LT(compression_ratio("今日は朝から雨が降っていたので、家で本を読みました。"), 1.2);
}

std::vector<std::string> words_of(const std::vector<std::string_view>& tokens) {
  std::vector<std::string> words;
  for (const WordSpan& word : split_words(tokens)) words.push_back(word.text);
  return words;
}

TEST(Words, KeepTheirPunctuationAndWholeCharacters) {
  EXPECT_THAT(words_of({" \"", "It", "'s", " well", "-", "known", ",\"", " ¿", "no", " ?"}),
              ElementsAre("\"It's", "well-known,\"", "¿no ?"));
  EXPECT_THAT(words_of({"「", "今日", "\xE8\xAA", "\x9E", "」", "コ", "ー", "Wi", "Fi", "です", "。"}),
              ElementsAre("「今日", "語」", "コー", "WiFi", "です。"));
  EXPECT_THAT(words_of({" a", "\xE8"}), ElementsAre("a\uFFFD"));
  EXPECT_THAT(words_of({" ..."}), ElementsAre());
}

TEST(Subtitles, HaveTheirShapeBeyondOneHourAndKeepTextAsText) {
  const Transcript transcript{.segments = {{.start = 0.58, .end = 3723.0049, .text = " a<b\n\n& c"},
                                           {.start = 3724, .end = 3725, .text = "-->"}}};
  EXPECT_EQ(format_transcript(transcript, {TranscriptFormat::srt}),
            "1\n00:00:00,580 --> 01:02:03,004\na<\u2060b  & c\n\n2\n01:02:04,000 --> 01:02:05,000\n--\u2060>\n\n");
  EXPECT_EQ(format_transcript(transcript, {TranscriptFormat::vtt}),
            "WEBVTT\n\n00:00:00.580 --> 01:02:03.004\na&lt;b  &amp; c\n\n01:02:04.000 --> 01:02:05.000\n--&gt;\n\n");
  EXPECT_EQ(
      nlohmann::json::parse(format_transcript(transcript, {TranscriptFormat::verbose_json}))["segments"][0]["text"],
      " a<b\n\n& c");
}

}  // namespace
}  // namespace quire::tasks
