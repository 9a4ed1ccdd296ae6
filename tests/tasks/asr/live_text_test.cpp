#include "tasks/asr/live/live_text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "audio/scene.h"

namespace quire::tasks {
namespace {

constexpr double kWordSeconds = 0.32;
constexpr double kNever = -1;

// Each word takes kWordSeconds, from `start` on.
Transcript said(const std::string& text, double start = 0) {
  Segment segment{.start = start, .end = start, .text = " " + text};
  std::istringstream words(text);
  for (std::string word; words >> word; segment.end += kWordSeconds) {
    segment.words.push_back({word, segment.end, segment.end + kWordSeconds});
  }
  return {.text = text, .segments = {segment}};
}

// The passes end a second apart, long after their words.
class Passes {
 public:
  std::string take_agreed(const Transcript& pass, double hold = 0) { return take(pass, hold, kNever); }
  std::string take_all(const Transcript& pass) { return take(pass, 0, end_); }
  std::string end_phrase() { return agreement_.end_phrase(); }

 private:
  std::string take(const Transcript& pass, double hold, double sure_by) {
    ++end_;
    return agreement_.take(live_words(pass, 0), {end_, end_ - hold, sure_by}).value_or("failed");
  }

  Agreement agreement_;
  double end_ = 100;
};

TEST(Agreement, AWordThatBeginsAfterAPauseMayBeCutShort) {
  Agreement agreement;
  const double pause_at = 1.9 * kWordSeconds;
  EXPECT_EQ(agreement.take(live_words(said("seven thirty or"), 0), {3 * kWordSeconds, kNever, kNever, pause_at}),
            "seven thirty");
  EXPECT_EQ(agreement.take(live_words(said("seven thirty order eggs"), 0), {9, kNever, 9}), " order eggs");
}

TEST(Agreement, AWordThatChangesStartsItsHoldAgain) {
  Passes passes;
  EXPECT_EQ(passes.take_agreed(said("and a point"), 2), "");
  EXPECT_EQ(passes.take_agreed(said("and a point so"), 2), "");
  EXPECT_EQ(passes.take_agreed(said("and upon so"), 2), "and");
  EXPECT_EQ(passes.take_agreed(said("and upon so"), 2), "");
  EXPECT_EQ(passes.take_agreed(said("and up on so"), 2), " up on so");
}

TEST(Agreement, CommitsWhatTwoPassesShareWithTheLaterPunctuation) {
  Passes passes;
  EXPECT_EQ(passes.take_agreed(said("Well. I sea.")), "");
  EXPECT_EQ(passes.take_agreed(said("Well, I see it.")), "Well, I");
  EXPECT_EQ(passes.take_agreed(said("Well I see it. Now")), " see it");
  EXPECT_EQ(passes.take_agreed(said("Well I see it, now.")), ", now");
  EXPECT_EQ(passes.end_phrase(), ".");
  EXPECT_EQ(passes.take_all(said("¿Qué?", 9)), " ¿Qué");
}

TEST(Agreement, FindsTheNewWordsWhenAPassChangesOrOmitsTheOld) {
  const auto after_first_words = [](const Transcript& pass) {
    Passes passes;
    passes.take_all(said("it is hard to wreck a nice"));
    return passes.take_all(pass);
  };
  Transcript merged = said("it is hard to recognise speech today");
  merged.segments[0].words.resize(4);
  merged.segments[0].words.insert(merged.segments[0].words.end(),
                                  {{"recognise", 1.28, 2.24}, {"speech", 2.24, 2.6}, {"today", 2.6, 3}});
  EXPECT_EQ(after_first_words(merged), " speech today");
  EXPECT_EQ(after_first_words(said("to wreck a nice beach", 3 * kWordSeconds)), " beach");
  EXPECT_EQ(after_first_words(said("beaches are nice", 9 * kWordSeconds)), " beaches are nice");
  EXPECT_EQ(after_first_words(said("it is hard")), "");
  EXPECT_EQ(after_first_words({}), "failed");
}

TEST(Agreement, CommitsByCharacterWhereThereAreNoSpaces) {
  const auto japanese = [](const std::string& text, double start, double end) {
    return Transcript{.segments = {{.start = start, .end = end, .text = text}}};
  };
  Passes passes;
  EXPECT_EQ(passes.take_agreed(japanese("今日は転", 0, 1)), "");
  EXPECT_EQ(passes.take_agreed(japanese("今日は、天気", 0, 1.3)), "今日は");
  EXPECT_EQ(passes.take_all(japanese("今日は、天気です。", 0, 2)), "、天気です");
  EXPECT_EQ(passes.end_phrase(), "。");
  EXPECT_EQ(passes.take_all(japanese("はい", 5, 6)), "はい");
}

// A speaker, and a model that garbles a word that a pass cuts and puts a full stop wherever a pass ends.
class LiveScript : public ::testing::Test {
 protected:
  void say(const std::string& text) {
    const std::vector<Word> words = said(text, audio::seconds_of(scene.samples.size())).segments[0].words;
    script.insert(script.end(), words.begin(), words.end());
    scene.speech(static_cast<int>(words.size()) * 320);
  }

  Transcript hear(const LivePass& pass) {
    ++passes;
    longest_pass = std::max(longest_pass, pass.end - pass.start);
    if (fails(pass)) return {};
    Segment segment;
    for (const Word& word : script) {
      const Word part{word.text, std::max(word.start, pass.start) - pass.start,
                      std::min(word.end, pass.end) - pass.start};
      if (part.end - part.start < 0.05) continue;
      segment.words.push_back(part);
      if (part.end - part.start < kWordSeconds - 0.05) segment.words.back().text = "x" + std::to_string(passes);
      segment.text += " " + segment.words.back().text;
    }
    if (segment.words.empty()) return {};
    segment.text += ".";
    segment.start = segment.words.front().start;
    segment.end = segment.words.back().end;
    if (!times_words) segment.words.clear();
    return {.language = "en", .text = segment.text, .segments = {segment}};
  }

  // Phrases end with a bar.
  std::string run() {
    const audio::Clip clip = scene.clip();
    std::string text;
    for (std::span rest = clip.samples; !rest.empty();) {
      const std::size_t count = std::min<std::size_t>(rest.size(), 640);
      live.append(rest.first(count));
      rest = rest.subspan(count);
      most_held = std::max(most_held, audio::seconds_of(live.held_samples()));
      if (const auto piece = live.end_phrase_at_pause()) text += *piece + "|";
      const std::optional<LivePass> pass = live.next_pass();
      if (pass && is_loaded && !pass->overdue) {
        live.skip_pass();
      } else if (pass) {
        text += live.take(*pass, hear(*pass)).value_or("");
      }
    }
    before_the_end = text;
    while (const auto pass = live.last_pass()) {
      const std::optional<std::string> piece = live.take(*pass, hear(*pass));
      if (piece) return text + *piece + live.end_phrase();
    }
    return text + live.end_phrase();
  }

  // With no pause, for about a minute.
  std::string say_numbers() {
    std::string text = "n0";
    for (int number = 1; number < 190; ++number) text += " n" + std::to_string(number * 37 % 101);
    say(text);
    return text + ".";
  }

  audio::Scene scene;
  std::vector<Word> script;
  std::function<bool(const LivePass&)> fails = [](const LivePass&) { return false; };
  bool times_words = true;
  bool is_loaded = false;
  LiveText live{audio::kAsrRate, kUsualPace, audio::hears_low_tones};
  std::string before_the_end;
  int passes = 0;
  double longest_pass = 0;
  double most_held = 0;
};

TEST_F(LiveScript, LongSpeechComesWholeThroughAShortWindow) {
  const std::string text = say_numbers();
  EXPECT_EQ(run(), text);
  EXPECT_GT(before_the_end.size(), text.size() - 30);
  EXPECT_LT(longest_pass, 18);
  EXPECT_EQ(live.language(), "en");
}

TEST_F(LiveScript, NeedsNoWordTimes) {
  times_words = false;
  const std::string text = say_numbers();
  EXPECT_EQ(run(), text);
}

TEST_F(LiveScript, UnderLoadOnlyFullWindowsAreHeardAndNothingIsLost) {
  is_loaded = true;
  const std::string text = say_numbers();
  EXPECT_EQ(run(), text);
  EXPECT_LE(passes, 4);
  EXPECT_LT(most_held, 26);
}

TEST_F(LiveScript, SpeechIsHeardAgainIfTheModelGivesNothingAtAPauseOrAtTheEnd) {
  say("a b c d e f g h i j");
  scene.quiet(2'000);
  say("k l m n o p q r s t");
  const double second_phrase = script[10].start;
  fails = [&](const LivePass& pass) {
    return pass.pause_at && (pass.start == 0 || (pass.start > 4 && pass.start < second_phrase));
  };
  EXPECT_EQ(run(), "a b c d e f g h i j.| k l m n o p q r s t.");
}

TEST_F(LiveScript, AFullWindowIsHeardAgainIfTheModelGivesNothing) {
  is_loaded = true;
  const std::string text = say_numbers();
  fails = [&](const LivePass&) { return passes == 2; };
  EXPECT_EQ(run(), text);
}

TEST_F(LiveScript, RepeatedWordsAreAllKept) {
  std::string text = "no";
  for (int count = 1; count < 60; ++count) text += " no";
  say(text);
  EXPECT_EQ(run(), text + ".");
}

TEST_F(LiveScript, ALongPauseEndsAPhraseAndCostsNoPassOrMemory) {
  scene.quiet(9'000);
  say("yes");
  scene.quiet(20'000).music(20'000);
  say("one two three");
  scene.quiet(600);
  say("four five");
  scene.quiet(3'000);
  EXPECT_EQ(run(), "yes.| one two three four five.|");
  EXPECT_LT(passes, 12);
  EXPECT_LT(most_held, 6);
}

TEST_F(LiveScript, TheFirstWordsWaitUntilTheirLanguageCanBeTold) {
  say("one two three four");
  EXPECT_EQ(run(), "one two three four.");
  EXPECT_EQ(before_the_end, "");
}

}  // namespace
}  // namespace quire::tasks
