#include "audio/device/card_mixer.h"

#include <gtest/gtest.h>

#include <map>

namespace quire::audio {
namespace {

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
