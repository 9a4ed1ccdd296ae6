#include "audio/vad/turn_detector.h"

#include <algorithm>
#include <complex>
#include <numbers>

#include "audio/clip.h"
#include "audio/dsp/cue.h"
#include "audio/dsp/levels.h"

namespace quire::audio {
namespace {

constexpr int kStepMs = 1000 * kVadStepSamples / kAsrRate;
constexpr int kOnsetSteps = 3;  // a click is shorter
// The detector never says quite 0 or 1, so those thresholds would hear everything or nothing.
constexpr float kLeastThreshold = 0.05F;
constexpr float kMostThreshold = 0.99F;

bool is_mostly_cue(std::span<const float> step) {
  std::complex<float> at_cue;
  for (std::size_t at = 0; at < step.size(); ++at) {
    at_cue +=
        step[at] * std::polar(1.0F, 2 * std::numbers::pi_v<float> * kCueHertz * static_cast<float>(at) / kAsrRate);
  }
  return 2 * std::norm(at_cue / static_cast<float>(step.size())) > power_of(step) / 2;
}

}  // namespace

TurnDetector::TurnDetector(int rate, const TurnOptions& options, VadModel model)
    : rate_(rate), options_(options), resampler_(rate, kAsrRate), detector_(std::move(model)) {
  options_.threshold = std::clamp(options.threshold, kLeastThreshold, kMostThreshold);
}

std::vector<TurnEdge> TurnDetector::feed(std::span<const std::int16_t> samples) {
  resampler_.push(to_floats(samples), pending_);
  std::vector<TurnEdge> edges;
  auto step = pending_.begin();
  for (; pending_.end() - step >= kVadStepSamples; step += kVadStepSamples) {
    judge_step({step, kVadStepSamples}, edges);
  }
  pending_.erase(pending_.begin(), step);
  return edges;
}

void TurnDetector::judge_step(std::span<float> step, std::vector<TurnEdge>& edges) {
  if (steps_ * kStepMs < options_.cue_echo_ms && is_mostly_cue(step)) std::ranges::fill(step, 0);
  ++steps_;
  const float threshold = speaking_ ? options_.threshold * kSpeechEnds / kSpeechStarts : options_.threshold;
  const bool is_speech = detector_.feed(step).front() >= threshold;
  run_ = is_speech == speaking_ ? 0 : run_ + 1;
  if (run_ == 0 || run_ * kStepMs < (speaking_ ? options_.silence_ms : kOnsetSteps * kStepMs)) return;
  speaking_ = !speaking_;
  edges.push_back(
      {speaking_ ? TurnEdge::Kind::started : TurnEdge::Kind::stopped, (steps_ - run_) * kStepMs * rate_ / 1000});
  run_ = 0;
}

}  // namespace quire::audio
