#include "tasks/asr/whisper/coverage.h"

#include <gtest/gtest.h>

namespace quire::tasks {
namespace {

using audio::FrameRange;

// Ten seconds.
audio::Activity with_speech_in(const std::vector<FrameRange>& stretches) {
  std::vector<float> probabilities(1000);
  for (const FrameRange stretch : stretches) std::fill_n(&probabilities[stretch.start], stretch.length(), 1.0F);
  return {std::vector<float>(probabilities.size() * audio::kFrameSamples, 0.1F), probabilities};
}

WindowReading one_word_at(int frame, const std::string& text) {
  TimedWord word;
  word.text = text;
  word.anchor = {frame, frame + 2};
  WindowReading reading{.phrases = std::vector<Phrase>(1), .end = 1000};
  reading.phrases.front().words.push_back(word);
  return reading;
}

TEST(SpeechCoverage, ANumberCoversTheTimeThatItTakesToSay) {
  const audio::Activity activity = with_speech_in({{100, 180}, {220, 270}});
  EXPECT_EQ(missed_speech(activity, one_word_at(110, " two")).size(), 1);
  EXPECT_TRUE(missed_speech(activity, one_word_at(110, " 2002")).empty());
}

TEST(SpeechCoverage, ANumberDoesNotCoverTheSentenceAfterIt) {
  const std::vector<FrameRange> missed =
      missed_speech(with_speech_in({{100, 200}, {300, 600}}), one_word_at(190, " 2002"));
  ASSERT_EQ(missed.size(), 1);
  EXPECT_GT(missed.front().within({300, 600}).length(), 250);
}

}  // namespace
}  // namespace quire::tasks
