#include "tasks/asr/parakeet/transducer_review.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/files.h"
#include "tasks/asr/parakeet/written_language.h"
#include "tasks/asr/speech_window.h"

namespace quire::tasks {
namespace {

class TransducerWindow : public ::testing::Test {
 protected:
  // A word of one token at every 0.4 s from `start` to `end`, which are in frames of 10 ms.
  void say(int start, int end, float logprob = -0.05F) {
    for (int frame = start; frame < end; frame += 40) emissions.push_back({word, frame / 8, 4, logprob});
  }
  void end_sentence() { emissions.push_back({*model.tokenizer.find("."), emissions.back().frame + 1, 1, 0}); }

  // Each piece in seconds, with "?" before a part that is to be decoded again.
  std::string pieces(const WindowTask& task, const TranscriptionOptions& options = {}) {
    result = review_emissions(model, options, task, emissions);
    std::string text;
    for (const auto& piece : result.review.pieces) {
      if (const auto* part = std::get_if<WindowTask>(&piece)) {
        text += fmt::format("?{:.0f}-{:.0f} ", part->window.seconds_at(0), part->window.end_seconds());
      } else {
        text += fmt::format("{:.0f}-{:.0f} ", std::get<Segment>(piece).start, std::get<Segment>(piece).end);
      }
    }
    return text;
  }

  const runtime::ParakeetModel model{
      {.tokenizer = text::Tokenizer::load(testing::fixture("parakeet/multilingual"))}, {}, 128, 2};
  const Token word = *model.tokenizer.find("\u2581a");
  std::vector<runtime::Emission> emissions;
  TransducerReview result;
};

TEST_F(TransducerWindow, EndsASegmentAtASentenceOrALongPause) {
  say(0, 400);
  end_sentence();
  say(400, 800);
  say(1200, 1600);
  const WindowTask task{speech_window({{0, 800}, {1200, 1600}})};
  EXPECT_EQ(pieces(task), "0-4 4-8 12-16 ");
  EXPECT_EQ(std::get<Segment>(result.review.pieces[0]).text, " a a a a a a a a a a.");
  EXPECT_EQ(pieces(task, {.without_timestamps = true}), "0-16 ");
}

TEST_F(TransducerWindow, DecodesAgainTheSpeechThatHasNoWords) {
  say(0, 400);
  say(1200, 1600);
  const WindowTask task{speech_window({{0, 400}, {600, 1000}, {1200, 1600}})};
  EXPECT_EQ(pieces(task), "0-4 ?6-10 12-16 ");
  EXPECT_EQ(pieces(task, {.without_timestamps = true}), "0-4 ?6-10 12-16 ");
  EXPECT_TRUE(result.doubtful.empty());
}

TEST_F(TransducerWindow, ReportsGuessesAndSpeechThatItCannotDecodeAgain) {
  EXPECT_EQ(pieces({speech_window({{0, 3000}})}), "");
  EXPECT_THAT(result.doubtful, ::testing::ElementsAre(audio::FrameRange{0, 3000}));
  say(0, 400, -0.7F);
  EXPECT_EQ(pieces({speech_window({{0, 400}})}), "0-4 ");
  EXPECT_EQ(result.doubtful.size(), 1);
}

TEST_F(TransducerWindow, KeepsWordsAwayFromSpeechOnlyIfItIsSureOfThem) {
  say(0, 400);
  say(1200, 1300, -0.9F);
  say(2000, 2200);
  EXPECT_EQ(pieces({speech_window({{0, 400}})}), "0-4 20-22 ");
}

TEST_F(TransducerWindow, LeavesTheLastWordsOfAnOpenEndToTheNextWindow) {
  say(0, 2400);
  end_sentence();
  say(2400, 3000);
  EXPECT_EQ(pieces({speech_window({{0, 3000}}, /*open_ended=*/true)}), "0-24 ");
  EXPECT_GE(result.review.end, 2392);
  EXPECT_LE(result.review.end, 2400);
}

TEST_F(TransducerWindow, LeavesSpeechThatItPassedOverNearAnOpenEndWhole) {
  say(0, 2400);
  EXPECT_EQ(pieces({speech_window({{0, 3000}}, /*open_ended=*/true)}), "0-24 ");
  EXPECT_EQ(result.review.end, 2392);
}

TEST_F(TransducerWindow, MovesOnFromAnOpenEndWithNoWords) {
  EXPECT_EQ(pieces({speech_window({}, /*open_ended=*/true)}), "");
  EXPECT_GT(result.review.end, 2500);
  EXPECT_LT(result.review.end, 3000);
}

TEST(WrittenLanguage, IsToldOnlyWhenItIsClearAndKnown) {
  const std::set<std::string> known{"de", "en", "uk"};
  EXPECT_EQ(written_language("Die Fähre legt um sieben Uhr ab, wie an den meisten Tagen.", known), "de");
  EXPECT_EQ(written_language("Пором відпливає о сьомій годині, як і в більшість днів.", known), "uk");
  EXPECT_EQ(written_language("Le bac part à sept heures, comme la plupart des jours.", known), std::nullopt);
  EXPECT_EQ(written_language("42", known), std::nullopt);
}

}  // namespace
}  // namespace quire::tasks
