#include <cmath>
#include <map>
#include <numbers>
#include <sstream>

#include "audio/codec/encoder.h"
#include "audio/device/card_mixer.h"
#include "audio/dsp/cue.h"
#include "audio/scene.h"
#include "audio/tts/child_process.h"
#include "audio/tts/synthesiser.h"
#include "audio/vad/turn_detector.h"
#include "support/errors.h"
#include "support/fake_program.h"

namespace quire::audio {
namespace {

using namespace std::chrono_literals;

// As "+start -stop", in milliseconds.
std::string edges_in(const Scene& scene, const TurnOptions& options = {}, int rate = kAsrRate,
                     std::size_t piece = SIZE_MAX) {
  TurnDetector detector(rate, options, hears_low_tones);
  const Clip clip = resampled(scene.clip(), rate);
  std::string text;
  for (std::span rest = clip.samples; !rest.empty(); rest = rest.subspan(std::min(piece, rest.size()))) {
    for (const TurnEdge& edge : detector.feed(rest.first(std::min(piece, rest.size())))) {
      text += fmt::format("{}{} ", edge.kind == TurnEdge::Kind::started ? '+' : '-', edge.sample * 1000 / rate);
    }
  }
  return text;
}

TEST(TurnDetector, BridgesShortPausesAndIgnoresClicksAtAnyRate) {
  const Scene scene = Scene().speech(32).quiet(480).speech(320).quiet(384).speech(320).quiet(600);
  for (const int rate : {8000, 16000, 24000}) {
    EXPECT_EQ(edges_in(scene, {}, rate), "+512 -1536 ");
    EXPECT_EQ(edges_in(scene, {}, rate, /*piece=*/77), "+512 -1536 ");
  }
  EXPECT_EQ(edges_in(scene, {.silence_ms = 300}), "+512 -832 +1216 -1536 ");
}

TEST(TurnDetector, LeavesTheCueOutOnlyWhileItMayRing) {
  const Scene scene = Scene().tone(128, kCueHertz).speech(320).tone(192, kCueHertz).quiet(600);
  EXPECT_EQ(edges_in(scene, {.cue_echo_ms = 300}), "+128 -640 ");
  EXPECT_EQ(edges_in(scene), "+0 -640 ");
}

TEST(ChildProcess, GetsItsInputAndArgumentsAsTheyAre) {
  const std::string input(300'000, '$');
  EXPECT_EQ(run_child({"cat"}, input, 30s).output, input);
  EXPECT_EQ(run_child({"echo", "$HOME; `id`"}, input, 30s).output, "$HOME; `id`\n");
}

TEST(ChildProcess, EveryBadEndingIsNamed) {
  EXPECT_ERROR(run_child({"no-such-program"}, "", 30s), "cannot run no-such-program");
  EXPECT_ERROR(run_child({"sh", "-c", "kill -KILL $$"}, "", 30s), "signal 9");
  EXPECT_ERROR(run_child({"sh", "-c", "exec >&- 2>&-; sleep 60"}, "", 100ms), "did not finish");
  EXPECT_ERROR(run_child({"cat", "/dev/zero"}, "", 30s), "wrote more than");
}

TEST(Synthesiser, FindsAnInstalledVoiceAndGivesOpenJtalkShortLines) {
  const quire::testing::FakeProgram fake("open_jtalk", R"(cat >> "$here/lines"; espeak-ng --stdout a)");
  fake.folder().write("voices/one/a.htsvoice", "[GLOBAL]");
  const std::string text = "あ" + std::string(400, 'w') + "。";
  Synthesiser({.installed_voices = fake.folder().path() / "voices"}).speak(text, "ja");
  std::istringstream lines(read_file(fake.folder().path() / "lines"));
  std::string joined;
  for (std::string line; std::getline(lines, line); joined += line) {
    EXPECT_THAT(line.size(), ::testing::AllOf(::testing::Ge(18), ::testing::Le(38)));
  }
  EXPECT_EQ(joined, text);
}

TEST(Synthesiser, RefusesAFileThatIsNoVoice) {
  EXPECT_ERROR(Synthesiser({.voice_file = "LICENSE"}), "not an HTS voice");
  EXPECT_ERROR(Synthesiser({.voice_file = "absent"}), "cannot open");
}

TEST(AudioEncoder, EveryContainerDecodesToTheSameLengthAndLevel) {
  const Clip clip = Scene().tone(700, 440).clip();
  for (const Encoding encoding : {Encoding::mp3, Encoding::opus, Encoding::aac, Encoding::flac, Encoding::wav}) {
    AudioEncoder encoder(encoding, 24000);
    std::string streamed = encoder.write(clip);
    EXPECT_GT(streamed.size(), 1000) << media_type(encoding);
    streamed += encoder.write(clip);
    streamed += encoder.finish();
    for (const std::string& bytes : {streamed, encode(Scene().tone(1400, 440).clip(), encoding, 24000)}) {
      const Samples heard = decode(Recording::in_memory(bytes));
      EXPECT_NEAR(seconds_of(heard.size()), 1.4, 0.1) << media_type(encoding);
      EXPECT_NEAR(std::ranges::max(std::span(heard).subspan(4000, 4000)), 0.3, 0.05) << media_type(encoding);
    }
  }
}

TEST(AudioEncoder, G711CodesSurviveFfmpegsEncoder) {
  std::string codes;
  // 0x7F is mu-law's negative zero.
  for (int code = 0; code < 256; ++code) codes += static_cast<char>(code == 0x7F ? 0 : code);
  for (const Encoding encoding : {Encoding::mulaw, Encoding::alaw, Encoding::pcm}) {
    EXPECT_EQ(encode({8000, decode_headerless(codes, encoding)}, encoding, 8000), codes);
  }
}

TEST(Clip, SpeedChangesTheLengthAndNotThePitch) {
  for (const float speed : {0.25F, 0.8F, 1.5F, 4.F}) {
    const Clip clip = at_speed(Scene().tone(2000, 200).clip(), speed);
    EXPECT_NEAR(clip.seconds() * speed, 2, 0.1);
    int rises = 0;
    for (std::size_t at = 1; at < clip.samples.size(); ++at) rises += clip.samples[at - 1] < 0 && clip.samples[at] >= 0;
    EXPECT_NEAR(rises / clip.seconds(), 200, 10);
  }
}

struct FakeCardMixer : CardMixer {
  std::map<MixerControl, MixerSetting> controls;

  std::optional<MixerSetting> read(const MixerControl& control) override {
    return controls.contains(control) ? std::optional(controls[control]) : std::nullopt;
  }
  bool write(const MixerControl& control, const MixerSetting& setting) override {
    controls.at(control) = setting;
    return true;
  }
};

TEST(MixerLevels, SetsWhatTheCardHasAndRestoresEachChannel) {
  FakeCardMixer mixer;
  mixer.controls = {{{"Speaker"}, {-100, 100, {-20, 10}, {0, 1}}},
                    {{"PCM"}, {0, 255, {255}, {0}}},
                    {{"Mic", true}, {0, 20, {3}, {0}}}};
  const auto before = mixer.controls;
  {
    const MixerLevels levels(mixer, 75, 85);
    EXPECT_EQ(mixer.controls[{"Speaker"}], (MixerSetting{-100, 100, {50, 50}, {1, 1}}));
    EXPECT_EQ(mixer.controls[{"PCM"}], (MixerSetting{0, 255, {255}, {1}}));
    EXPECT_EQ((mixer.controls[{"Mic", true}]), (MixerSetting{0, 20, {17}, {0}}));
  }
  EXPECT_EQ(mixer.controls, before);
}

}  // namespace
}  // namespace quire::audio
