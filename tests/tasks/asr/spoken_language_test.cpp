#include "tasks/asr/whisper/spoken_language.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace quire::tasks {
namespace {

LanguageEvidence heard_as_german(float probability, double seconds) {
  return {{{"de", probability}, {"en", 1 - probability}}, static_cast<int>(seconds * 100)};
}

// Utterances half a second apart. Each span is its language and its start in seconds.
std::string spans_of(const std::vector<LanguageEvidence>& evidence) {
  std::vector<audio::FrameRange> utterances;
  for (const LanguageEvidence& heard : evidence) {
    const int start = utterances.empty() ? 0 : utterances.back().end + 50;
    utterances.push_back({start, start + heard.frames});
  }
  std::string text;
  for (const LanguageSpan& span : language_spans(utterances, evidence)) {
    text += fmt::format("{} {} ", span.language, span.frames.start / 100.0);
  }
  return text;
}

TEST(SpokenLanguage, ChangesOnlyOnClearAndLongEvidence) {
  EXPECT_EQ(choose_language(heard_as_german(0.6F, 0.5), std::nullopt), "de");
  EXPECT_EQ(choose_language(heard_as_german(0.99F, 3), "en"), "de");
  EXPECT_EQ(choose_language(heard_as_german(0.99F, 0.8), "en"), "en");
  EXPECT_EQ(choose_language(heard_as_german(0.85F, 20), "en"), "en");
  EXPECT_EQ(choose_language(heard_as_german(0.85F, 20), "en", "de"), "de");
}

TEST(SpokenLanguage, IsFollowedFromUtteranceToUtteranceWithoutFlicker) {
  const LanguageEvidence english = heard_as_german(0.001F, 5);
  const LanguageEvidence german = heard_as_german(0.999F, 5);
  EXPECT_EQ(spans_of({english, german, german}), "en 0 de 5.5 ");
  EXPECT_EQ(spans_of({english, german, german, english}), "en 0 de 5.5 en 16.5 ");
  EXPECT_EQ(spans_of({english, heard_as_german(0.999F, 1.3), english}), "en 0 ");
  EXPECT_EQ(spans_of({english, heard_as_german(0.9F, 5)}), "en 0 ");
}

TEST(SpokenLanguage, OfAWindowIsThatOfMostOfItsSpeech) {
  const std::vector parts{heard_as_german(0.001F, 18), heard_as_german(0.99F, 2), heard_as_german(0.66F, 20)};
  EXPECT_EQ(choose_language(joint_evidence(parts), std::nullopt), "en");
}

}  // namespace
}  // namespace quire::tasks
