#include "audio/turn_detector.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>
#include <numeric>

#include "audio/cue.h"

namespace quire::audio {
namespace {

constexpr int kTurnFrameMs = 10;
constexpr int kOnsetFrames = 5;  // a click is shorter
constexpr int kSustainFrames = 3;
// Speech falls to the background several times in 3 s, so the quietest twentieth of these frames measures it.
constexpr std::size_t kBackgroundFrames = 300;
// A turn goes on at this share of the margin that starts one, since a sentence fades towards its end.
constexpr float kSustainShare = 0.6F;
// In dBFS.
constexpr float kMutedLevel = -100;
constexpr float kFaintestBackground = -87;
constexpr float kAssumedBackground = -52;  // at most, until it is learnt: the first sound may be speech

struct FrameMeasure {
  float level;      // dBFS, about the mean, since cheap microphones have an offset
  float cue_share;  // of the energy, at the cue's pitch
};

FrameMeasure measure_frame(std::span<const std::int16_t> frame, int rate, bool with_cue) {
  const auto size = static_cast<double>(frame.size());
  const double mean = std::accumulate(frame.begin(), frame.end(), 0.0) / size;
  double energy = 0;
  std::complex<double> at_cue;
  for (std::size_t at = 0; at < frame.size(); ++at) {
    const double value = (frame[at] - mean) / 32768;
    energy += value * value;
    if (with_cue) at_cue += value * std::polar(1.0, 2 * std::numbers::pi * kCueHertz * static_cast<double>(at) / rate);
  }
  const double share = energy > 0 ? 2 * std::norm(at_cue) / (size * energy) : 0;
  return {static_cast<float>(10 * std::log10(energy / size + 1e-12)), static_cast<float>(share)};
}

}  // namespace

TurnDetector::TurnDetector(int rate, const TurnOptions& options)
    : rate_(rate),
      options_(options),
      margin_(4 * std::pow(9.F, options.threshold)),
      frame_size_(rate * kTurnFrameMs / 1000) {}

std::vector<TurnEdge> TurnDetector::feed(std::span<const std::int16_t> samples) {
  std::vector<TurnEdge> edges;
  for (const std::int16_t sample : samples) {
    frame_.push_back(sample);
    if (frame_.size() < frame_size_) continue;
    judge_frame(edges);
    frame_.clear();
  }
  return edges;
}

float TurnDetector::background() const {
  if (audible_.empty()) return kFaintestBackground;
  std::vector<float> levels(audible_.begin(), audible_.end());
  const auto quiet = levels.begin() + std::ssize(levels) / 20;
  std::nth_element(levels.begin(), quiet, levels.end());
  return std::clamp(*quiet, kFaintestBackground, levels.size() < kBackgroundFrames ? kAssumedBackground : 0);
}

void TurnDetector::judge_frame(std::vector<TurnEdge>& edges) {
  const FrameMeasure measure = measure_frame(frame_, rate_, frames_ * kTurnFrameMs < options_.cue_echo_ms);
  ++frames_;
  // Padding and a muted microphone say nothing about the room.
  if (measure.level > kMutedLevel) audible_.push_back(measure.level);
  if (audible_.size() > kBackgroundFrames) audible_.pop_front();
  const float level = measure.cue_share < 0.5F ? measure.level : kMutedLevel;
  const float noise = background();
  if (!speaking_) {
    unclaimed_.push_back(level);
    return look_for_onset(noise + margin_, edges);
  }

  peak_ = std::max(peak_, level);
  loud_run_ = level > noise + kSustainShare * margin_ ? loud_run_ + 1 : 0;
  quiet_run_ = loud_run_ >= kSustainFrames ? 0 : quiet_run_ + 1;
  if (loud_run_ > 0 || quiet_run_ * kTurnFrameMs < options_.silence_ms) return;
  speaking_ = false;
  edges.push_back(
      {peak_ > noise + margin_ ? TurnEdge::Kind::stopped : TurnEdge::Kind::only_noise, frames_ago(quiet_run_)});
}

// Quiet speech that starts at once stands out only when its first pause has shown the background. So while that is
// being learnt, earlier frames are judged again.
void TurnDetector::look_for_onset(float least, std::vector<TurnEdge>& edges) {
  const std::size_t kept = audible_.size() < kBackgroundFrames ? kBackgroundFrames : kOnsetFrames;
  while (unclaimed_.size() > kept) unclaimed_.pop_front();
  const auto onset = std::search_n(unclaimed_.begin(), unclaimed_.end(), kOnsetFrames, least, std::greater());
  if (onset == unclaimed_.end()) return;
  edges.push_back({TurnEdge::Kind::started, frames_ago(unclaimed_.end() - onset)});
  speaking_ = true;
  peak_ = *std::max_element(onset, unclaimed_.end());
  loud_run_ = kOnsetFrames;
  quiet_run_ = 0;
  unclaimed_.clear();
}

std::int64_t TurnDetector::frames_ago(std::int64_t count) const {
  return (frames_ - count) * static_cast<std::int64_t>(frame_size_);
}

}  // namespace quire::audio
