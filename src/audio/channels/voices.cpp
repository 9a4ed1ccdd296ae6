#include "audio/channels/voices.h"

#include <algorithm>

#include "audio/dsp/levels.h"

namespace quire::audio {
namespace {

constexpr float kSpokenBlock = 0.4F;  // a mean probability
// In dB.
constexpr float kSameLevel = 1;
constexpr float kClearlyLouder = 5;
constexpr std::size_t kEnvelopeSamples = 256;

// The level over time, which an echo or a delay changes far less than the waveform.
Samples envelope_of(std::span<const float> samples) {
  Samples envelope;
  for (std::size_t at = 0; at < samples.size(); at += kEnvelopeSamples) {
    envelope.push_back(std::sqrt(power_of(samples.subspan(at, std::min(kEnvelopeSamples, samples.size() - at)))));
  }
  return envelope;
}

class VoiceSource : public Source {
 public:
  VoiceSource(Track track, ChannelVoice voice) : decoder_(std::move(track)), voice_(std::move(voice)) {}

  std::optional<double> claimed_seconds() const override { return decoder_.claimed_seconds(); }
  const Warnings& warnings() const override { return decoder_.warnings(); }

 private:
  Samples next_block() override {
    constexpr float kHeadroom = 4;
    constexpr float kEchoFade = 0.7F;
    constexpr int kStepsHeldOpen = 4;
    Planes planes = decoder_.read(kVadStepSamples);
    if (planes.empty()) return {};
    if (voice_.channel >= planes.size()) return Samples(planes.front().size());
    float picked_up = 0;
    for (std::size_t other = 0; other < std::min(planes.size(), voice_.bleed.size()); ++other) {
      picked_up += voice_.bleed[other] * power_of(planes[other]);
    }
    picked_up_ = std::max(picked_up, kEchoFade * picked_up_);
    Samples samples = std::move(planes[voice_.channel]);
    steps_open_ = power_of(samples) >= kHeadroom * picked_up_ ? kStepsHeldOpen : std::max(0, steps_open_ - 1);
    if (steps_open_ == 0) std::ranges::fill(samples, 0);
    return samples;
  }

  AudioDecoder decoder_;
  ChannelVoice voice_;
  float picked_up_ = 0;  // the power that the other voices account for
  int steps_open_ = 0;
};

}  // namespace

bool VoiceSurvey::advance() {
  for (const std::uint64_t end = samples_ + kWindowSamples; samples_ < end;) {
    const std::optional<ChannelBlock> block = reader_.next();
    if (!block) return false;
    samples_ += block->planes.front().size();
    count(*block);
  }
  return true;
}

void VoiceSurvey::count(const ChannelBlock& block) {
  tallies_.resize(std::max(tallies_.size(), block.channels()));
  for (Tally& tally : tallies_) tally.listeners.resize(tallies_.size());
  if (std::ranges::max(block.speech) < kSpokenBlock) return;
  Planes envelopes;
  std::ranges::transform(block.planes, std::back_inserter(envelopes), envelope_of);
  for (std::size_t channel = 0; channel < block.channels(); ++channel) {
    if (block.speech[channel] < kSpokenBlock) continue;
    bool leading = true;
    bool own = true;
    for (std::size_t other = 0; other < block.channels(); ++other) {
      if (other == channel) continue;
      const float lead = decibels(block.powers[channel]) - decibels(block.powers[other]);
      const float likeness = std::abs(correlation(block.planes[channel], block.planes[other]));
      const bool same_sound = likeness > 0.5F || correlation(envelopes[channel], envelopes[other]) > 0.7F;
      // Of two channels that are the same, the first counts.
      const bool twins = likeness > 0.95F && std::abs(lead) < kSameLevel;
      if (same_sound) leading = leading && (twins ? channel < other : lead > 0);
      if (same_sound && !twins) own = own && lead > kClearlyLouder;
      if (lead <= 0) continue;
      Tally::Listener& listener = tallies_[channel].listeners[other];
      ++listener.quieter;
      listener.copies += same_sound ? 1 : 0;
      listener.copy_decibels -= same_sound ? lead : 0;
    }
    tallies_[channel].leading += leading ? 1 : 0;
    tallies_[channel].own += leading && own ? 1 : 0;
  }
}

std::vector<ChannelVoice> VoiceSurvey::voices() const {
  std::vector<ChannelVoice> voices;
  for (std::size_t channel = 0; channel < tallies_.size(); ++channel) {
    const Tally& tally = tallies_[channel];
    if (2 * tally.own > tally.leading) voices.push_back({channel, std::vector<float>(tallies_.size())});
  }
  for (ChannelVoice& voice : voices) {
    for (const ChannelVoice& other : voices) {
      const Tally::Listener& heard = tallies_[other.channel].listeners[voice.channel];
      if (2 * heard.copies <= heard.quieter) continue;
      voice.bleed[other.channel] = std::pow(10.0F, heard.copy_decibels / static_cast<float>(heard.copies) / 10);
    }
  }
  return voices;
}

std::unique_ptr<Source> voice_source(Track track, ChannelVoice voice) {
  return std::make_unique<VoiceSource>(std::move(track), std::move(voice));
}

}  // namespace quire::audio
