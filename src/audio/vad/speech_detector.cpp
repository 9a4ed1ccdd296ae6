#include "audio/vad/speech_detector.h"

#include <algorithm>

#include "audio/dsp/levels.h"

namespace quire::audio {
namespace {

constexpr std::size_t kPendingSamples = std::size_t{24} * kVadStepSamples;
// Silero loses speech whose peaks are much below -45 dBFS, so it is turned up to that, by 30 dB at most.
constexpr float kFaintestPeak = 3e-5F;
constexpr float kMostPowerGain = 1000;
constexpr float kPeakFade = 0.8F;  // for each step: 30 dB a second
// After a second of zeros the network has nothing more to forget, so hours of them cost nothing.
constexpr int kSilentStepsHeard = 32;

}  // namespace

std::vector<float> SpeechDetector::feed(std::span<const float> samples) {
  std::vector<float> probabilities;
  while (!samples.empty()) {
    const auto taken = samples.first(std::min(samples.size(), kPendingSamples - pending_.size()));
    pending_.insert(pending_.end(), taken.begin(), taken.end());
    samples = samples.subspan(taken.size());
    judge_steps(probabilities);
  }
  return probabilities;
}

// Says whether the network needs to hear the step.
bool SpeechDetector::adjust_level(std::span<float> step) {
  const float power = power_of(step);
  silent_steps_ = power > 0 ? 0 : std::min(silent_steps_, kSilentStepsHeard) + 1;
  peak_ = std::max({power, kPeakFade * peak_, kFaintestPeak / kMostPowerGain});
  const float gain = std::sqrt(std::clamp(peak_, kFaintestPeak, 1.0F) / peak_);
  for (float& sample : step) sample *= gain;
  return silent_steps_ <= kSilentStepsHeard;
}

void SpeechDetector::judge_steps(std::vector<float>& probabilities) {
  std::size_t unheard = 0;  // the first sample that has no probability yet
  const auto hear_up_to = [&](std::size_t end) {
    std::ranges::copy(model_(std::span(pending_).subspan(unheard, end - unheard)), std::back_inserter(probabilities));
  };
  const std::size_t whole = pending_.size() / kVadStepSamples * kVadStepSamples;
  for (std::size_t at = 0; at < whole; at += kVadStepSamples) {
    if (adjust_level(std::span(pending_).subspan(at, kVadStepSamples))) continue;
    hear_up_to(at);
    probabilities.push_back(0);
    unheard = at + kVadStepSamples;
  }
  hear_up_to(whole);
  pending_.erase(pending_.begin(), pending_.begin() + static_cast<std::ptrdiff_t>(whole));
}

}  // namespace quire::audio
