#include "audio/channels/downmix.h"

#include <algorithm>
#include <deque>

#include "audio/channels/channel_reader.h"
#include "audio/dsp/levels.h"

namespace quire::audio {
namespace {

// In blocks: how far a choice looks both ways, and how long it outlasts the speech that it was made for.
constexpr std::size_t kBlocksAround = 2;
constexpr int kBlocksHeld = 4;
// Mean probabilities: the least that is speech, and the share of the best channel's that a rival needs.
constexpr float kLeastEvidence = 0.3F;
constexpr float kRivalShare = 0.75F;
constexpr float kHarmlessPower = 0.01F;  // as a share of the speech's
// Polarity is judged, and a weight fades to a new one, over this many samples.
constexpr std::size_t kPieceSamples = 1024;

class Downmix : public Source {
 public:
  Downmix(Track track, VadModel model) : reader_(std::move(track), std::move(model)) {}

  std::optional<double> claimed_seconds() const override { return reader_.decoder().claimed_seconds(); }
  const Warnings& warnings() const override { return reader_.decoder().warnings(); }

 private:
  struct Channel {
    bool muted = false;
    float sign = 1;
    std::optional<float> weight;  // at the end of the last piece
  };

  Samples next_block() override {
    while (blocks_.size() <= present_ + kBlocksAround) {
      std::optional<ChannelBlock> block = reader_.next();
      if (!block) break;
      blocks_.push_back(std::move(*block));
    }
    if (present_ == blocks_.size()) return {};
    Planes planes = std::exchange(blocks_[present_].planes, {});
    if (planes.size() != channels_.size()) channels_.assign(planes.size(), {});
    if (planes.size() > 1) choose_channels();
    ++present_;
    if (present_ > kBlocksAround) {
      blocks_.pop_front();
      --present_;
    }
    return planes.size() == 1 ? std::move(planes.front()) : mix(planes);
  }

  // A channel is muted while another has much more sign of speech, if it is loud throughout. A second speaker's short
  // word has quiet around it, and stays.
  void choose_channels() {
    std::vector<float> evidence(channels_.size());
    std::vector<float> quietest = blocks_[present_].powers;
    float best = 0;
    float speech_power = 0;
    for (const ChannelBlock& block : blocks_) {
      if (block.speech.size() != channels_.size()) continue;
      for (std::size_t channel = 0; channel < channels_.size(); ++channel) {
        evidence[channel] = std::max(evidence[channel], block.speech[channel]);
        quietest[channel] = std::min(quietest[channel], block.powers[channel]);
        if (block.speech[channel] > best) speech_power = block.powers[channel];
        best = std::max(best, block.speech[channel]);
      }
    }
    blocks_since_speech_ = best >= kLeastEvidence ? 0 : blocks_since_speech_ + 1;
    if (blocks_since_speech_ > 0 && blocks_since_speech_ <= kBlocksHeld) return;
    for (std::size_t channel = 0; channel < channels_.size(); ++channel) {
      channels_[channel].muted = blocks_since_speech_ == 0 && evidence[channel] < kRivalShare * best &&
                                 quietest[channel] > kHarmlessPower * speech_power;
    }
  }

  Samples mix(const Planes& planes) {
    Samples mono(planes.front().size());
    const float share = 1 / static_cast<float>(std::ranges::count(channels_, false, &Channel::muted));
    for (std::size_t at = 0; at < mono.size(); at += kPieceSamples) {
      const std::span piece = std::span(mono).subspan(at, std::min(kPieceSamples, mono.size() - at));
      for (std::size_t index = 0; index < planes.size(); ++index) {
        Channel& channel = channels_[index];
        add(channel, channel.muted ? 0 : share, std::span(planes[index]).subspan(at, piece.size()), piece);
      }
    }
    return mono;
  }

  static void add(Channel& channel, float share, std::span<const float> samples, std::span<float> sum) {
    const float separate_power = mean_product(sum, sum) + share * share * mean_product(samples, samples);
    const bool cancels = 2 * channel.sign * share * mean_product(sum, samples) < -separate_power / 2;
    if (cancels) channel.sign = -channel.sign;
    const float weight = channel.sign * share;
    const float first = channel.weight.value_or(weight);
    const float slope = (weight - first) / static_cast<float>(sum.size());
    for (int at = 0; at < std::ssize(sum); ++at) sum[at] += (first + slope * static_cast<float>(at)) * samples[at];
    channel.weight = weight;
  }

  ChannelReader reader_;
  std::deque<ChannelBlock> blocks_;  // those before present_ have given up their samples
  std::size_t present_ = 0;
  std::vector<Channel> channels_;
  int blocks_since_speech_ = 0;
};

}  // namespace

std::unique_ptr<Source> downmix(Track track, VadModel model) {
  return std::make_unique<Downmix>(std::move(track), std::move(model));
}

}  // namespace quire::audio
