#include "runtime/voice/saying.h"

#include <cmath>
#include <cstring>
#include <future>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/file.h"
#include "runtime/service.h"
#include "runtime/voice/phoneme_ids.h"
#include "support/errors.h"
#include "support/files.h"

namespace quire::runtime {
namespace {

// As in scripts/make_voice_checkpoints.py.
constexpr const char* kRecordedPhonemes = "həlˈəʊ, ɡˈʊd pˈiːpəl: ɪz ɪt tˈaɪm tə ɡˈəʊ?";
constexpr const char* kMediumVoice = "en_GB-tiny-medium";
constexpr const char* kHighVoice = "de_DE-tiny-high";

class TinyVoice {
 public:
  explicit TinyVoice(const std::string& name, const accel::BackendOptions& backend = {})
      : service_({.models = {{.name = name, .source = testing::fixture("voices") / (name + ".onnx")}},
                  .backend = backend}) {}

  const VoiceModel& model() const { return service_.model<VoiceModel>(""); }
  batch::Engine& engine() { return service_.engine(); }
  std::vector<std::int16_t> say(std::string_view phonemes, int most_seconds = 120, const std::stop_token& stop = {}) {
    return say_phonemes(model(), service_.engine(), phonemes, most_seconds, stop).samples;
  }

 private:
  Service service_;
};

double decibels_against_reference(const std::string& name, const std::vector<std::int16_t>& ours) {
  constexpr std::size_t kWavHeader = 44;
  const std::string wav = read_file(testing::fixture("voices") / (name + ".wav"));
  std::vector<std::int16_t> expected((wav.size() - kWavHeader) / 2);
  std::memcpy(expected.data(), wav.data() + kWavHeader, 2 * expected.size());
  if (expected.size() != ours.size()) return 0;
  // About the mean, since a seeded network's sound has an offset that would flatter the ratio.
  const double mean = std::accumulate(expected.begin(), expected.end(), 0.0) / static_cast<double>(expected.size());
  double signal = 0;
  double error = 0;
  for (std::size_t at = 0; at < ours.size(); ++at) {
    signal += std::pow(expected[at] - mean, 2);
    error += std::pow(expected[at] - ours[at], 2);
  }
  return 10 * std::log10(signal / error);
}

TEST(Saying, MatchesTransformersOnEveryInstructionSet) {
  using enum execution::Precision;
  for (const accel::Isa isa : accel::supported_isas()) {
    for (const char* name : {kMediumVoice, kHighVoice}) {
      SCOPED_TRACE(fmt::format("{} on {}", name, name_of(isa)));
      TinyVoice exact(name, {.precision = fp32, .isa = isa});
      EXPECT_GT(decibels_against_reference(name, exact.say(kRecordedPhonemes)), 75);
    }
    TinyVoice rounded(kHighVoice, {.precision = int8, .isa = isa});
    EXPECT_GT(decibels_against_reference(kHighVoice, rounded.say(kRecordedPhonemes)), 45);
  }
}

TEST(Saying, GivesTheSameBitsOnAnyThreadsAndBesideOtherSentences) {
  const std::vector<std::int16_t> alone = TinyVoice(kMediumVoice, {.threads = 1}).say(kRecordedPhonemes);
  TinyVoice shared(kMediumVoice, {.threads = 3});
  auto other =
      std::async(std::launch::async, [&] { return shared.say("ɪt ɪz tˈaɪm, ɡˈʊd pˈiːpəl, tə ɡˈəʊ həʊm tə bˈɛd."); });
  EXPECT_EQ(shared.say(kRecordedPhonemes), alone);
  EXPECT_NE(other.get(), alone);
  EXPECT_EQ(shared.say(kRecordedPhonemes), alone);
}

TEST(Saying, GivesAListenerTheSameBitsInPassagesThatGrow) {
  TinyVoice voice(kMediumVoice);
  audio::Clip joined;
  std::vector<std::size_t> sizes;
  say_phonemes(voice.model(), voice.engine(), kRecordedPhonemes, 120, {}, [&](const audio::Clip& passage) {
    append(joined, passage);
    sizes.push_back(passage.samples.size());
  });
  EXPECT_EQ(joined.samples, voice.say(kRecordedPhonemes));
  EXPECT_THAT(sizes, ::testing::ElementsAre(256, 512, 1024, 2048, ::testing::_));
}

TEST(Saying, RefusesTooMuchSoundAndStops) {
  TinyVoice voice(kMediumVoice);
  EXPECT_ERROR(voice.say(kRecordedPhonemes, /*most_seconds=*/0), "more than 0 s");
  std::stop_source stopped;
  stopped.request_stop();
  EXPECT_ERROR(voice.say(kRecordedPhonemes, 120, stopped.get_token()), "cancelled");
  EXPECT_FALSE(voice.say("a").empty());
}

TEST(PhonemeIds, JoinOnlyTheDiphthongsThatTheVoiceWasTrainedWith) {
  nlohmann::json json = nlohmann::json::parse(R"({"audio": {"sample_rate": 16000}, "espeak": {"voice": "en"},
      "phoneme_id_map": {"_": [0], "^": [1], "$": [2], "a": [3], "ɪ": [4], "aɪ": [5]}})");
  const auto ids = [&] { return utterance_ids(execution::PiperSettings({json, "settings"}), "aɪ", 100).at(0); };
  EXPECT_EQ(ids(), (Tokens{1, 0, 3, 0, 4, 0, 2}));
  json["vowel_clusters"] = nlohmann::json::parse(R"([["a", "ɪ"]])");
  EXPECT_EQ(ids(), (Tokens{1, 0, 5, 0, 2}));
}

TEST(PhonemeIds, FollowTheSettings) {
  execution::PiperSettings settings = TinyVoice(kHighVoice).model().settings;
  settings.phoneme_ids = {{"_", {0}}, {"^", {1}}, {"$", {2}},  {" ", {3}},      {",", {4}},
                          {"a", {5}}, {"c", {6}}, {"aɪ", {7}}, {"\u0327", {8}}, {"x", {9, 10}}};
  settings.phoneme_replacements = {{"χ", "x"}};
  const auto ids = [&](std::string_view phonemes, int most = 100) { return utterance_ids(settings, phonemes, most); };
  using Utterances = std::vector<Tokens>;
  EXPECT_EQ(ids("ç aɪχ"), (Utterances{{1, 0, 6, 0, 8, 0, 3, 0, 7, 0, 9, 10, 0, 2}}));
  EXPECT_EQ(ids("ʘa"), (Utterances{{1, 0, 5, 0, 2}}));
  EXPECT_EQ(ids("ʘ, ʘ"), Utterances{});
  // After a clause, else after a word, else anywhere.
  EXPECT_EQ(ids("a, a a a", 17), (Utterances{{1, 0, 5, 0, 4, 0, 3, 0, 2}, {1, 0, 5, 0, 3, 0, 5, 0, 3, 0, 5, 0, 2}}));
  EXPECT_EQ(ids("aaa cc", 13), (Utterances{{1, 0, 5, 0, 5, 0, 5, 0, 3, 0, 2}, {1, 0, 6, 0, 6, 0, 2}}));
  EXPECT_EQ(ids("aacc", 9), (Utterances{{1, 0, 5, 0, 5, 0, 2}, {1, 0, 6, 0, 6, 0, 2}}));
}

}  // namespace
}  // namespace quire::runtime
