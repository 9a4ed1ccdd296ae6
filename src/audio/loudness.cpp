#include "audio/loudness.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace quire::audio {
namespace {

constexpr float kDigitalSilence = -100;  // dB; 16-bit rounding noise lies just below
constexpr float kFaintestSound = -85;
// Over a tenth of a second steady noise varies by less than 3 dB, and speech that can be understood by far more.
constexpr int kSmoothingFrames = 10;
constexpr float kLeastContrast = 4;
// Shorter gaps are the closures of stop consonants.
constexpr int kShortestCutPause = 18;

float decibels(float power) { return 10 * std::log10(std::max(power, 1e-12F)); }

// The mean power of each frame above 200 Hz (a Butterworth high-pass), where rumble, hum and offsets do not count.
std::vector<float> frame_powers(std::span<const float> samples) {
  constexpr float kGain = 0.94597686F;
  constexpr float kFeedback1 = 1.88903308F;
  constexpr float kFeedback2 = -0.89487434F;
  constexpr float kAboveDenormals = 1e-15F;
  std::vector<float> powers(divide_up(samples.size(), kFrameSamples));
  float in1 = samples.empty() ? 0 : samples[0];
  float in2 = in1;
  float out1 = 0;
  float out2 = 0;
  for (std::size_t frame = 0; frame < powers.size(); ++frame) {
    const auto rest = samples.subspan(frame * kFrameSamples);
    const auto part = rest.first(std::min<std::size_t>(rest.size(), kFrameSamples));
    float energy = 0;
    for (const float in : part) {
      const float out = kGain * (in - 2 * in1 + in2) + kAboveDenormals + kFeedback2 * out2 + kFeedback1 * out1;
      in2 = std::exchange(in1, in);
      out2 = std::exchange(out1, out);
      energy += out * out;
    }
    powers[frame] = energy / static_cast<float>(part.size());
  }
  return powers;
}

// Element i covers frames [i, i + kSmoothingFrames).
std::vector<float> smoothed_levels(const std::vector<float>& powers) {
  std::vector<float> levels;
  for (auto first = powers.begin(); powers.end() - first >= kSmoothingFrames; ++first) {
    levels.push_back(decibels(std::accumulate(first, first + kSmoothingFrames, 0.0F) / kSmoothingFrames));
  }
  return levels;
}

// Stretches of zeros, such as padding or a muted microphone, say nothing about the noise elsewhere.
float audible_quantile(std::vector<float> levels, double fraction) {
  std::erase_if(levels, [](float level) { return level <= kDigitalSilence; });
  if (levels.empty()) return kDigitalSilence;
  const auto nth = levels.begin() + static_cast<std::ptrdiff_t>(fraction * static_cast<double>(levels.size() - 1));
  std::nth_element(levels.begin(), nth, levels.end());
  return *nth;
}

// The most that any level stands above the quietest moments of both the second before it and the second after it. So
// noise that starts, stops or swells has little.
float prominence(const std::vector<float>& levels, float background) {
  const auto lowest_near = [&](auto first, auto end) {
    if (end - first < kFramesPerSecond) return background;
    return std::max(background, *std::min_element(first, first + kFramesPerSecond));
  };
  float most = 0;
  for (auto level = levels.begin(); level != levels.end(); ++level) {
    if (*level - background <= most) continue;
    const float before = lowest_near(std::make_reverse_iterator(level), levels.rend());
    most = std::max(most, *level - std::max(before, lowest_near(level, levels.end())));
  }
  return most;
}

// How often the level rises by 6 dB after falling as far. Speech does so every few syllables, and noise that is cut or
// joined only there.
int count_swells(const std::vector<float>& levels) {
  constexpr float kSwell = 6;
  int swells = 0;
  bool high = false;
  float extreme = 0;  // the peak while high, else the trough
  for (const float level : levels) {
    extreme = high ? std::max(extreme, level) : std::min(extreme, level);
    if (std::abs(level - extreme) < kSwell) continue;
    high = !high;
    extreme = level;
    swells += high ? 1 : 0;
  }
  return swells;
}

}  // namespace

Loudness::Loudness(std::span<const float> samples) {
  const std::vector<float> powers = frame_powers(samples);
  std::vector<float> levels(powers.size());
  std::ranges::transform(powers, levels.begin(), decibels);
  volumes_.resize(levels.size());
  const std::vector<float> smoothed = smoothed_levels(powers);
  const float background = audible_quantile(smoothed, 0.05);
  contrast_ = prominence(smoothed, background);
  swells_ = count_swells(smoothed);

  const float threshold = std::max(kFaintestSound, background + kLeastContrast);
  if (audible_quantile(smoothed, 1) > threshold) {
    const auto stands_out = [&](float level) { return level > threshold; };
    sound_.start = static_cast<int>(std::ranges::find_if(smoothed, stands_out) - smoothed.begin());
    sound_.end =
        frames() - static_cast<int>(std::find_if(smoothed.rbegin(), smoothed.rend(), stands_out) - smoothed.rbegin());
  }

  const float speech = audible_quantile({levels.begin() + sound_.start, levels.begin() + sound_.end}, 0.95);
  const float noise = std::max(audible_quantile(levels, 0.05), speech - 45);
  const float quiet_below = noise + std::max(3.0F, 0.3F * (speech - noise));
  const float loud_above = std::max(quiet_below + 3, speech - 20);
  std::ranges::transform(levels, volumes_.begin(), [&](float level) {
    return level > loud_above ? Volume::loud : level < quiet_below ? Volume::quiet : Volume::soft;
  });
  if (contrast_ >= kClearContrast) judge_quieter_speakers(samples);
}

void Loudness::judge_quieter_speakers(std::span<const float> samples) {
  // In frames. The louder voice takes a moment to die away, and a breath or a rustle is over within a second.
  constexpr int kFade = 15;
  constexpr int kLeastSpeech = 100;
  constexpr int kLeastSwells = 5;
  for (auto first = volumes_.begin(); first != volumes_.end();) {
    const auto loud = std::find(first, volumes_.end(), Volume::loud);
    const std::ptrdiff_t start = first - volumes_.begin() + kFade;
    const std::ptrdiff_t length = loud - first - kFade - (loud == volumes_.end() ? 1 : kFade);
    if (length > kLeastSpeech && loud - first < frames()) {
      const Loudness own(samples.subspan(start * kFrameSamples, length * kFrameSamples));
      if (own.contrast() >= kClearContrast && own.swells_ >= kLeastSwells &&
          own.loud_frames({0, own.frames()}) >= kLeastSpeech) {
        std::ranges::copy(own.volumes_, volumes_.begin() + start);
      }
    }
    first = loud == volumes_.end() ? loud : loud + 1;
  }
}

void Loudness::truncate(int frames) {
  volumes_.resize(frames);
  sound_ = {std::min(sound_.start, frames), std::min(sound_.end, frames)};
}

int Loudness::loud_frames(FrameRange range) const {
  const int start = std::clamp(range.start, 0, frames());
  const int end = std::clamp(range.end, start, frames());
  return static_cast<int>(std::count(volumes_.begin() + start, volumes_.begin() + end, Volume::loud));
}

std::vector<FrameRange> Loudness::pauses(int shortest) const {
  // One frame alone above the threshold is a click or a flicker of the noise.
  const auto above = [&](int frame) { return frame >= 0 && frame < frames() && volumes_[frame] != Volume::quiet; };
  const auto sounds = [&](int frame) { return above(frame) && (above(frame - 1) || above(frame + 1)); };
  std::vector<FrameRange> found;
  int start = 0;
  for (int frame = 0; frame <= frames(); ++frame) {
    if (frame < frames() && !sounds(frame)) continue;
    if (frame - start >= shortest) found.push_back({start, frame});
    start = frame + 1;
  }
  return found;
}

std::optional<int> cut_at_pause(const Loudness& loudness) {
  // A pause of half a second likely ends a phrase. Each frame of pause up to that is worth this many frames of window.
  constexpr int kPhrasePause = 50;
  constexpr int kWorthOfPause = 8;
  std::optional<int> best;
  int best_score = 0;
  for (const FrameRange pause : loudness.pauses(kShortestCutPause)) {
    const int length = std::min(pause.length(), kPhrasePause);
    const int cut = pause.end - length / 2;
    const int score = cut + kWorthOfPause * length;
    if (cut < loudness.frames() / 2 || score <= best_score) continue;
    best = cut;
    best_score = score;
  }
  return best;
}

}  // namespace quire::audio
