#include "audio/device/card_mixer.h"

#include <alsa/asoundlib.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

namespace quire::audio {
namespace {

// ALSA has every call twice, for playback and for capture.
struct MixerCalls {
  decltype(&snd_mixer_selem_has_playback_channel) has_channel;
  decltype(&snd_mixer_selem_has_playback_volume) has_volume;
  decltype(&snd_mixer_selem_has_playback_switch) has_switch;
  decltype(&snd_mixer_selem_get_playback_volume_range) get_range;
  decltype(&snd_mixer_selem_get_playback_volume) get_volume;
  decltype(&snd_mixer_selem_set_playback_volume) set_volume;
  decltype(&snd_mixer_selem_get_playback_switch) get_switch;
  decltype(&snd_mixer_selem_set_playback_switch) set_switch;

  static MixerCalls of(const MixerControl& control) {
    if (control.capture) {
      return {snd_mixer_selem_has_capture_channel, snd_mixer_selem_has_capture_volume,
              snd_mixer_selem_has_capture_switch,  snd_mixer_selem_get_capture_volume_range,
              snd_mixer_selem_get_capture_volume,  snd_mixer_selem_set_capture_volume,
              snd_mixer_selem_get_capture_switch,  snd_mixer_selem_set_capture_switch};
    }
    return {snd_mixer_selem_has_playback_channel, snd_mixer_selem_has_playback_volume,
            snd_mixer_selem_has_playback_switch,  snd_mixer_selem_get_playback_volume_range,
            snd_mixer_selem_get_playback_volume,  snd_mixer_selem_set_playback_volume,
            snd_mixer_selem_get_playback_switch,  snd_mixer_selem_set_playback_switch};
  }

  std::vector<snd_mixer_selem_channel_id_t> channels(snd_mixer_elem_t* element) const {
    std::vector<snd_mixer_selem_channel_id_t> present;
    for (int number = 0; element != nullptr && number <= SND_MIXER_SCHN_LAST; ++number) {
      const auto channel = static_cast<snd_mixer_selem_channel_id_t>(number);
      if (has_channel(element, channel) != 0) present.push_back(channel);
    }
    return present;
  }
};

class AlsaMixer : public CardMixer {
 public:
  explicit AlsaMixer(snd_mixer_t* handle) : handle_(handle, snd_mixer_close) {}

  std::optional<MixerSetting> read(const MixerControl& control) override {
    const MixerCalls calls = MixerCalls::of(control);
    snd_mixer_elem_t* element = find(control.name);
    MixerSetting setting;
    for (const auto channel : calls.channels(element)) {
      if (calls.has_volume(element) != 0 && (calls.get_range(element, &setting.least, &setting.most) < 0 ||
                                             calls.get_volume(element, channel, &setting.volumes.emplace_back()) < 0)) {
        return std::nullopt;
      }
      if (calls.has_switch(element) != 0 && calls.get_switch(element, channel, &setting.switches.emplace_back()) < 0) {
        return std::nullopt;
      }
    }
    return setting == MixerSetting{} ? std::nullopt : std::optional(setting);
  }

  bool write(const MixerControl& control, const MixerSetting& setting) override {
    const MixerCalls calls = MixerCalls::of(control);
    snd_mixer_elem_t* element = find(control.name);
    const auto channels = calls.channels(element);
    bool written = !channels.empty();
    for (std::size_t at = 0; at < channels.size(); ++at) {
      if (at < setting.volumes.size()) written &= calls.set_volume(element, channels[at], setting.volumes[at]) >= 0;
      if (at < setting.switches.size()) written &= calls.set_switch(element, channels[at], setting.switches[at]) >= 0;
    }
    return written;
  }

 private:
  snd_mixer_elem_t* find(const std::string& name) const {
    // The library answers from a copy, which is stale once another program has moved a control.
    snd_mixer_handle_events(handle_.get());
    for (auto* element = snd_mixer_first_elem(handle_.get()); element != nullptr;
         element = snd_mixer_elem_next(element)) {
      if (name == snd_mixer_selem_get_name(element)) return element;
    }
    return nullptr;
  }

  std::unique_ptr<snd_mixer_t, int (*)(snd_mixer_t*)> handle_;
};

}  // namespace

std::unique_ptr<CardMixer> open_alsa_mixer(const std::string& device) {
  snd_mixer_t* handle = nullptr;
  if (snd_mixer_open(&handle, 0) < 0) return nullptr;
  auto mixer = std::make_unique<AlsaMixer>(handle);
  if (snd_mixer_attach(handle, device.c_str()) < 0 || snd_mixer_selem_register(handle, nullptr, nullptr) < 0 ||
      snd_mixer_load(handle) < 0) {
    return nullptr;
  }
  return mixer;
}

MixerLevels::MixerLevels(CardMixer& mixer, int speaker_percent, int capture_percent) : mixer_(mixer) {
  set({{"Master"}, {"Speaker"}, {"PCM"}, {"Headphone"}}, speaker_percent);
  set({{"Capture", true}, {"Mic", true}}, capture_percent);
}

// Controls of one direction are in series, so only the first volume is set, while any of them could mute the speaker.
// A microphone that its owner has muted stays muted.
void MixerLevels::set(const std::vector<MixerControl>& controls, int percent) {
  bool volume_set = false;
  for (const MixerControl& control : controls) {
    const std::optional<MixerSetting> before = mixer_.read(control);
    if (!before) continue;
    MixerSetting wanted = *before;
    if (!volume_set) {
      std::ranges::fill(wanted.volumes, wanted.least + std::lround((wanted.most - wanted.least) * percent / 100.0));
      volume_set = !wanted.volumes.empty();
    }
    if (!control.capture) std::ranges::fill(wanted.switches, 1);
    if (wanted == *before) continue;
    before_.emplace_back(control, *before);
    if (!mixer_.write(control, wanted)) spdlog::warn("cannot set the mixer control {}", control.name);
  }
}

MixerLevels::~MixerLevels() {
  for (const auto& [control, setting] : before_) {
    if (!mixer_.write(control, setting)) spdlog::warn("cannot restore the mixer control {}", control.name);
  }
}

}  // namespace quire::audio
