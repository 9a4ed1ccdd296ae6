#include "audio/channels/channel_reader.h"

#include <algorithm>

#include "audio/dsp/levels.h"

namespace quire::audio {
namespace {

// Most stereo is one voice twice, at the same level, and is spared two runs of the detector.
bool is_one_sound(const ChannelBlock& block) {
  for (std::size_t channel = 1; channel < block.channels(); ++channel) {
    const float mean_power = (block.powers[0] + block.powers[channel]) / 2;
    if (std::abs(mean_product(block.planes[0], block.planes[channel])) < 0.97F * mean_power) return false;
  }
  return true;
}

}  // namespace

std::optional<ChannelBlock> ChannelReader::next() {
  ChannelBlock block{decoder_.read(kChannelBlockSamples)};
  if (block.planes.empty()) return std::nullopt;
  block.powers.resize(block.channels());
  block.speech.resize(block.channels());
  if (block.channels() == 1) return block;
  std::ranges::transform(block.planes, block.powers.begin(), power_of);
  if (is_one_sound(block)) return block;
  detectors_.resize(block.channels(), SpeechDetector(model_));
  for (std::size_t channel = 0; channel < block.channels(); ++channel) {
    const std::vector<float> steps = detectors_[channel].feed(block.planes[channel]);
    if (!steps.empty())
      block.speech[channel] = std::reduce(steps.begin(), steps.end()) / static_cast<float>(steps.size());
  }
  return block;
}

}  // namespace quire::audio
