#include "audio/vad/activity.h"

#include <functional>
#include <numeric>

#include "audio/vad/speech_detector.h"

namespace quire::audio {
namespace {

// In frames. The detector is this late to notice that speech has stopped.
constexpr int kOffsetLag = 4;
constexpr int kShortestSpeech = 10;
// A trace of a voice counts if speech, or another trace that counts, is this near.
constexpr int kTraceReach = 200;
constexpr float kTraceProbability = 0.15F;

// Over a tenth of a second steady noise varies by less than 3 dB, and whatever can be understood by far more.
constexpr int kSmoothingFrames = 10;
// Ratios of power: 4 dB, -15 dB and -70 dBFS.
constexpr float kLeastContrast = 2.5F;
constexpr float kShareOfSpeech = 0.03F;
constexpr float kFaintestSound = 1e-7F;

// Differences of samples, in which rumble and hum do not count.
std::vector<float> frame_powers(std::span<const float> samples) {
  std::vector<float> powers;
  for (std::size_t at = 0; at < samples.size(); at += kFrameSamples) {
    const auto frame = samples.subspan(at, std::min<std::size_t>(kFrameSamples, samples.size() - at));
    const auto squared_change = [](float before, float after) { return (after - before) * (after - before); };
    powers.push_back(
        std::transform_reduce(frame.begin(), frame.end() - 1, frame.begin() + 1, 0.0F, std::plus(), squared_change) /
        static_cast<float>(frame.size()));
  }
  return powers;
}

std::vector<FrameRange> speech_stretches(std::span<const float> probabilities) {
  std::vector<FrameRange> stretches;
  const auto first = probabilities.begin();
  for (auto stop = first; stop != probabilities.end();) {
    const auto start = std::find_if(stop, probabilities.end(), [](float value) { return value >= kSpeechStarts; });
    stop = std::find_if(start, probabilities.end(), [](float value) { return value < kSpeechEnds; });
    if (stop - start < kShortestSpeech) continue;
    const int lag = stop == probabilities.end() ? 0 : kOffsetLag;
    stretches.push_back({static_cast<int>(start - first), static_cast<int>(stop - first) - lag});
  }
  return stretches;
}

// Zeros, such as padding or a muted microphone, say nothing of the rest.
float audible_quantile(std::vector<float> powers, double share) {
  std::erase(powers, 0.0F);
  if (powers.empty()) return 0;
  const auto nth = powers.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(powers.size() - 1));
  std::nth_element(powers.begin(), nth, powers.end());
  return *nth;
}

}  // namespace

Activity::Activity(std::span<const float> samples, std::span<const float> probabilities)
    : powers_(frame_powers(samples)),
      probabilities_(probabilities.begin(), probabilities.end()),
      speech_(speech_stretches(probabilities)) {
  std::vector<float> spoken;
  for (const auto [start, end] : speech_) spoken.insert(spoken.end(), powers_.begin() + start, powers_.begin() + end);
  speech_power_ = audible_quantile(std::move(spoken), 0.5);
}

Activity Activity::part(FrameRange range) const {
  Activity part;
  part.powers_.assign(powers_.begin() + range.start, powers_.begin() + range.end);
  part.probabilities_.assign(probabilities_.begin() + range.start, probabilities_.begin() + range.end);
  part.speech_power_ = speech_power_;
  for (const FrameRange stretch : speech_) {
    const FrameRange inside = stretch.within(range);
    if (inside.length() > 0) part.speech_.push_back({inside.start - range.start, inside.end - range.start});
  }
  return part;
}

std::vector<FrameRange> Activity::pauses() const {
  std::vector<FrameRange> pauses{whole()};
  for (const FrameRange stretch : speech_) {
    pauses.back().end = stretch.start;
    pauses.push_back({stretch.end, frames()});
  }
  return pauses;
}

std::vector<FrameRange> Activity::lulls() const {
  std::vector<FrameRange> lulls = pauses();
  if (speech_.empty()) return lulls;
  const auto is_trace = [&](int frame) { return probabilities_[frame] >= kTraceProbability; };
  for (FrameRange& lull : std::span(lulls).subspan(1)) {
    for (int frame = lull.start; frame < std::min(lull.end, lull.start + kTraceReach); ++frame) {
      if (is_trace(frame)) lull.start = frame + 1;
    }
  }
  for (FrameRange& lull : std::span(lulls).first(lulls.size() - 1)) {
    for (int frame = lull.end - 1; frame >= std::max(lull.start, lull.end - kTraceReach); --frame) {
      if (is_trace(frame)) lull.end = frame;
    }
  }
  return lulls;
}

int Activity::speech_frames(FrameRange range) const {
  int frames = 0;
  for (const FrameRange stretch : speech_) frames += std::max(0, stretch.within(range).length());
  return frames;
}

FrameRange Activity::spoken_part(FrameRange range) const {
  FrameRange spoken{range.start, range.start};
  for (const FrameRange stretch : speech_) {
    const FrameRange inside = stretch.within(range);
    if (inside.length() > 0) spoken = {spoken.length() > 0 ? spoken.start : inside.start, inside.end};
  }
  return spoken;
}

bool Activity::is_noisy() const {
  std::vector<float> unspoken;
  for (const auto [start, end] : pauses())
    unspoken.insert(unspoken.end(), powers_.begin() + start, powers_.begin() + end);
  return audible_quantile(std::move(unspoken), 0.5) > kShareOfSpeech * speech_power_;
}

FrameRange Activity::sound(FrameRange range) const {
  range = range.within(whole());
  std::vector<float> smoothed;  // element i begins at frame range.start + i
  for (int frame = range.start; frame + kSmoothingFrames <= range.end; ++frame) {
    smoothed.push_back(std::reduce(&powers_[frame], &powers_[frame] + kSmoothingFrames) / kSmoothingFrames);
  }
  const float least =
      std::max({kLeastContrast * audible_quantile(smoothed, 0.05), kShareOfSpeech * speech_power_, kFaintestSound});
  const auto stands_out = [least](float power) { return power > least; };
  const auto first = std::ranges::find_if(smoothed, stands_out);
  if (first == smoothed.end()) return {range.start, range.start};
  const auto last = std::find_if(smoothed.rbegin(), smoothed.rend(), stands_out);
  return {range.start + static_cast<int>(first - smoothed.begin()),
          range.end - static_cast<int>(last - smoothed.rbegin())};
}

}  // namespace quire::audio
