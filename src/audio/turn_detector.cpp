#include "audio/turn_detector.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "audio/cue.h"

namespace quire::audio {
namespace {

constexpr int kTurnFrameMs = 10;
constexpr int kOnsetFrames = 5;  // a click is shorter
// Speech falls to the background at least once in 3 s, so the quietest of these frames measures it.
constexpr std::size_t kBackgroundFrames = 300;
constexpr float kAboveBackground = 3;

struct FrameMeasure {
  float level;      // RMS about the mean, since cheap microphones have an offset; full scale is 1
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
  return {static_cast<float>(std::sqrt(energy / size)), static_cast<float>(share)};
}

}  // namespace

TurnDetector::TurnDetector(int rate, const TurnOptions& options)
    : rate_(rate), options_(options), frame_size_(rate * kTurnFrameMs / 1000) {}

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

float TurnDetector::background() const { return levels_.size() < kBackgroundFrames ? 0 : std::ranges::min(levels_); }

void TurnDetector::judge_frame(std::vector<TurnEdge>& edges) {
  const FrameMeasure measure = measure_frame(frame_, rate_, frames_ * kTurnFrameMs < options_.cue_echo_ms);
  ++frames_;
  levels_.push_back(measure.level);
  if (levels_.size() > kBackgroundFrames) levels_.pop_front();

  const float least = std::max(std::pow(10.F, 2 * options_.threshold - 3), kAboveBackground * background());
  const bool loud = measure.level > least && measure.cue_share < 0.5F;
  loud_run_ = loud ? loud_run_ + 1 : 0;
  quiet_run_ = loud ? 0 : quiet_run_ + 1;
  if (loud) peak_ = std::max(peak_, measure.level);

  const auto frames_ago = [&](int count) { return (frames_ - count) * static_cast<std::int64_t>(frame_size_); };
  if (!speaking_ && loud_run_ >= kOnsetFrames) {
    speaking_ = true;
    peak_ = measure.level;
    edges.push_back({TurnEdge::Kind::started, frames_ago(loud_run_)});
  } else if (speaking_ && !loud && quiet_run_ * kTurnFrameMs >= options_.silence_ms) {
    speaking_ = false;
    edges.push_back({peak_ > least ? TurnEdge::Kind::stopped : TurnEdge::Kind::only_noise, frames_ago(quiet_run_)});
  }
}

}  // namespace quire::audio
