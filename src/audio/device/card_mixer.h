#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace quire::audio {

struct MixerControl {
  std::string name;  // as amixer shows it
  bool capture = false;

  auto operator<=>(const MixerControl&) const = default;
};

struct MixerSetting {
  long least = 0;
  long most = 0;
  std::vector<long> volumes;  // per channel; empty for a control without a volume
  std::vector<int> switches;  // per channel, 0 for muted; empty for a control without a switch

  bool operator==(const MixerSetting&) const = default;
};

class CardMixer {
 public:
  virtual ~CardMixer() = default;
  // Empty when the card has no such control.
  virtual std::optional<MixerSetting> read(const MixerControl& control) = 0;
  // False when the card refuses.
  virtual bool write(const MixerControl& control, const MixerSetting& setting) = 0;
};

// Null when the device has no mixer.
std::unique_ptr<CardMixer> open_alsa_mixer(const std::string& device);

// While it lives, the speaker is unmuted and both volumes are set, where the mixer has the controls.
class MixerLevels {
 public:
  MixerLevels(CardMixer& mixer, int speaker_percent, int capture_percent);
  MixerLevels(const MixerLevels&) = delete;
  MixerLevels& operator=(const MixerLevels&) = delete;
  ~MixerLevels();

 private:
  void set(const std::vector<MixerControl>& controls, int percent);

  CardMixer& mixer_;
  std::vector<std::pair<MixerControl, MixerSetting>> before_;
};

}  // namespace quire::audio
