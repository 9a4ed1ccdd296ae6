#include <gtest/gtest.h>

#include <cmath>

#include "runtime/sources/model_source.h"
#include "runtime/whisper/whisper_model.h"
#include "support/errors.h"
#include "support/files.h"
#include "tasks/asr/compression_ratio.h"
#include "tasks/asr/speech_window.h"
#include "tasks/asr/whisper/coverage.h"
#include "tasks/asr/whisper/review.h"
#include "tasks/asr/whisper/run_on.h"
#include "tasks/asr/whisper/token_rules.h"

namespace quire::tasks {
namespace {

using ::testing::ElementsAre;

runtime::WhisperModel whisper_text_only(const std::string& name = "whisper-80") {
  const auto source = runtime::open_model_source(testing::fixture("models/" + name));
  const runtime::ServedModel model{.tokenizer = source->tokenizer()};
  return {model, {*source, model.tokenizer, 80, 1908, execution::KvLayout{.layers = 2, .kv_heads = 2}}};
}

class Whisper : public ::testing::Test {
 protected:
  Token at(double seconds) const {
    return format.special.first_timestamp + static_cast<Token>(std::lround(seconds * 50));
  }

  // The first and last token of each run that may come next.
  std::vector<std::pair<Token, Token>> allowed_after(const Tokens& chosen, bool timestamps = true) const {
    std::vector<float> scores(at(30) + 1);
    for (const auto [first, end] : forbidden_after(format, chosen, timestamps, at(30) + 1))
      std::fill(scores.begin() + first, scores.begin() + end, -1);
    std::vector<std::pair<Token, Token>> runs;
    for (Token token = word; token < std::ssize(scores); ++token) {
      if (scores[token] < 0) continue;
      if (runs.empty() || runs.back().second != token - 1) runs.emplace_back(token, token);
      runs.back().second = token;
    }
    return runs;
  }

  WindowReading read(const Tokens& tokens, const audio::Window& heard) const {
    return read_window(model, heard, tokens, std::vector<float>(tokens.size(), -0.1F));
  }

  // Each piece as its frames, with "?" before those of a part that is to be decoded again. With `anchors`, one for each
  // text token, the model looks at those frames.
  std::string review(const Tokens& tokens, const audio::Window& heard, const std::vector<int>& anchors = {},
                     bool had_context = false) const {
    WindowResult result{.had_context = had_context, .reading = read(tokens, heard), .in_doubt = true};
    if (!anchors.empty()) result.coarse_attention = {1, static_cast<int>(anchors.size()) + 2, 1500, 2000};
    for (int row = 0; row < result.coarse_attention.rows; ++row) {
      std::vector<float> weights(1500, 1e-6F);
      weights[row < std::ssize(anchors) ? anchors[row] / 2 : 1499] = 1;
      result.coarse_attention.record(0, row, weights);
    }
    std::string pieces;
    for (const auto& piece : review_window(model, {}, {heard}, std::move(result)).pieces) {
      if (const auto* task = std::get_if<WindowTask>(&piece)) {
        pieces += fmt::format("{}{:.0f}-{:.0f} ", task->prompted ? "?prompted " : "?", task->window.seconds_at(0),
                              task->window.end_seconds());
      } else {
        pieces += fmt::format("{} words ", text_tokens(format, std::get<Segment>(piece).tokens).size());
      }
    }
    return pieces;
  }

  const runtime::WhisperModel model = whisper_text_only();
  const runtime::WhisperFormat& format = model.format;
  const Token word = 256;  // whole characters, and above every suppressed text token
  const Token end = format.special.end;
};

TEST_F(Whisper, TakesLanguagesAsPeopleTypeThem) {
  for (const char* typed : {"en", "EN", "en-US", "en_us", "English", " english\n"})
    EXPECT_EQ(format.known_languages.code_of(typed), "en");
  EXPECT_EQ(format.known_languages.code_of("zh-Hant-TW"), "zh");
  EXPECT_EQ(format.known_languages.code_of("nb-NO"), "no");
  EXPECT_EQ(format.known_languages.code_of(""), std::nullopt);
  EXPECT_EQ(format.known_languages.code_of("Auto"), std::nullopt);
  EXPECT_ERROR(format.known_languages.code_of("klingon"), "'language' is 'klingon'");
  EXPECT_ERROR(format.known_languages.code_of("yue"), "does not know");
}

TEST_F(Whisper, OpensATranscriptAsTheCheckpointExpects) {
  EXPECT_THAT(format.opening("ja", true, false), ElementsAre(301, 309, 401, 406));
  const runtime::WhisperModel english = whisper_text_only("whisper-en");
  EXPECT_THAT(english.format.opening("en", false, true), ElementsAre(301));
  EXPECT_EQ(english.languages().code_of(""), "en");
  EXPECT_ERROR(english.languages().code_of("ja"), "only English");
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

TEST_F(Whisper, DecodesAgainOnlyTheSpeechThatTimestampsLeaveOut) {
  const Tokens tokens{at(0), word, at(5), at(15), word, at(20), end};
  EXPECT_EQ(review(tokens, speech_window({{0, 520}, {1490, 2020}})), "1 words 1 words ");
  EXPECT_EQ(review(tokens, speech_window({{0, 500}, {800, 1200}, {1500, 2000}, {2300, 2500}})),
            "1 words ?8-12 1 words ?23-25 ");
  EXPECT_EQ(review(tokens, speech_window({{0, 500}, {1500, 2500}})), "1 words 1 words ?20-25 ");
}

TEST_F(Whisper, FindsSpeechThatAPhraseStretchesOver) {
  const Token spaced = model.tokenizer.encode(" the", {.add_special = false}).at(0);
  const Tokens tokens{at(0), spaced, spaced, spaced, spaced, at(21), end};
  const audio::Window heard = speech_window({{0, 100}, {800, 1200}, {2000, 2100}});
  EXPECT_TRUE(is_in_doubt(model, heard.activity, read(tokens, heard)));
  EXPECT_EQ(review(tokens, heard, {20, 70, 2020, 2070}), "2 words ?8-12 2 words ");
  EXPECT_EQ(review(tokens, heard, {20, 70, 2020, 2070}, /*had_context=*/true), "?prompted 0-8 ?8-12 ?prompted 12-30 ");
}

TEST_F(Whisper, HearsAloneWhatItWroteWhereThereIsNoSpeech) {
  const audio::Window heard = speech_window({{0, 500}, {2500, 2900}});
  EXPECT_EQ(review({at(0), word, at(5), at(10), word, at(15), at(25), word, at(29), end}, heard),
            "1 words ?5-25 1 words ");
}

TEST_F(Whisper, NeverDecodesAgainAllThatItHasJustDecoded) {
  EXPECT_EQ(review({at(0), end}, speech_window({{0, 3000}})), "");
}

TEST_F(Whisper, DropsAWordThatIsStretchedOverMusic) {
  EXPECT_TRUE(read({at(0), word, at(29), end}, speech_window({})).phrases.empty());
  EXPECT_EQ(read({at(0), word, at(1), end}, speech_window({})).phrases.size(), 1);
  EXPECT_EQ(read({at(0), word, at(29), end}, speech_window({{0, 100}})).phrases.size(), 1);
}

TEST_F(Whisper, StartsASegmentWithItsSpeech) {
  EXPECT_EQ(read({at(0), word, at(25), end}, speech_window({{1500, 2000}})).phrases.at(0).frames,
            (audio::FrameRange{1500, 2000}));
}

TEST_F(Whisper, OwesTextOnlyForSpeechThatEndsInTheWindow) {
  EXPECT_EQ(empty_segment_limit(speech_window({{0, 2000}})), 1960);
  EXPECT_EQ(empty_segment_limit(speech_window({{0, 3000}}, /*open_ended=*/true)), 0);
}

TEST_F(Whisper, KeepsAnUnclosedSegmentUnlessTheNextWindowHasIt) {
  const Tokens unclosed{at(0), word, at(20), at(20), word, end};
  EXPECT_EQ(read(unclosed, speech_window({{0, 2500}})).phrases.size(), 2);
  for (const Tokens& tokens : {unclosed, Tokens{at(0), word, at(20), at(20), word, at(30), end}}) {
    const WindowReading reading = read(tokens, speech_window({{0, 3000}}, /*open_ended=*/true));
    EXPECT_EQ(reading.phrases.size(), 1);
    EXPECT_EQ(reading.end, 2000);
  }
}

TEST_F(Whisper, NeverEndsASegmentInsideACharacter) {
  Tokens tokens = model.tokenizer.encode("語", {.add_special = false});
  ASSERT_GT(tokens.size(), 1);
  tokens.insert(tokens.begin() + 1, {at(1), at(1)});
  tokens.insert(tokens.begin(), at(0));
  tokens.insert(tokens.end(), {at(2), end});
  const WindowReading reading = read(tokens, speech_window({{0, 200}}));
  ASSERT_EQ(reading.phrases.size(), 1);
  EXPECT_EQ(reading.phrases[0].frames, (audio::FrameRange{0, 200}));
}

TEST_F(Whisper, SuspectsALastPhraseThatHasNoRoom) {
  const auto runs_past = [&](const Tokens& tokens) {
    const audio::Window clip = speech_window({{0, 450}}).part({0, 456});
    return runs_past_the_end(model, clip, tokens, std::vector<float>(tokens.size()));
  };
  EXPECT_FALSE(runs_past({at(0), word, at(5), end}));
  EXPECT_FALSE(runs_past({word, end}));
  EXPECT_TRUE(runs_past({at(0), word, at(7), end}));
  EXPECT_TRUE(runs_past({at(0), word, at(4.32), at(4.32), word, word, word, at(4.34), end}));
}

TEST_F(Whisper, CutsARunOnOnlyWhereThePlainDecodeAgreesUpToItsEnd) {
  // The pieces are a second long each.
  const auto decoded = [&](std::initializer_list<std::string_view> pieces) {
    Hypothesis hypothesis;
    int second = 0;
    for (const std::string_view piece : pieces) {
      if (second > 0) hypothesis.tokens.insert(hypothesis.tokens.end(), {at(second), at(second)});
      std::ranges::copy(model.tokenizer.encode(piece, {.add_special = false}), std::back_inserter(hypothesis.tokens));
      ++second;
    }
    hypothesis.tokens.push_back(end);
    hypothesis.logprobs.resize(hypothesis.tokens.size());
    return hypothesis;
  };
  const Hypothesis timed = decoded({" She left", " and walked out, and", " walked out."});
  const auto cut_by = [&](std::string_view plain) {
    Hypothesis cut = timed;
    cut_run_on(model, decoded({plain}), cut);
    EXPECT_EQ(cut.logprobs.size(), cut.tokens.size());
    return cut.tokens;
  };
  EXPECT_EQ(cut_by(" she left, and walked out."), decoded({" She left", " and walked out."}).tokens);
  for (const char* other : {" She left and talked out.", " She left and walked out and walked out!", ""}) {
    EXPECT_EQ(cut_by(other), timed.tokens) << other;
  }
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

}  // namespace
}  // namespace quire::tasks
