#include "server/realtime/input.h"

#include <algorithm>
#include <utility>

#include "audio/codec/headerless.h"

namespace quire::server::realtime {
namespace {

// Audio in which no speech was found is kept this long, for a client that commits it anyway.
constexpr int kIdleAudioMs = 30'000;

}  // namespace

void InputBuffer::configure(AudioFormat format, const std::optional<TurnDetection>& detection) {
  const bool restarts = format != format_ || !detection || !detection_;
  if (detection && detection_) {
    detector_outdated_ |= detection->threshold != detection_->threshold ||
                          detection->silence_duration_ms != detection_->silence_duration_ms;
  }
  if (restarts || detection->idle_timeout_ms != detection_->idle_timeout_ms) waiting_since_.reset();
  if (format != format_) {
    take_all();
    first_ = first_ * format.rate() / format_.rate();
    playback_end_ = playback_end_ * format.rate() / format_.rate();
  }
  format_ = format;
  detection_ = detection;
  if (restarts) restart_detector();
}

void InputBuffer::set_waiting(bool waiting) {
  if (!waiting || speaking()) {
    waiting_since_.reset();
  } else if (!waiting_since_) {
    waiting_since_ = end();
  }
}

std::vector<InputBuffer::Edge> InputBuffer::append(std::string bytes) {
  bytes.insert(0, std::exchange(half_sample_, {}));
  if (bytes.size() % format_.sample_bytes() != 0) half_sample_ = bytes.back();
  std::vector<Edge> edges;
  // In short steps, so that one large append gives the turns that many small ones would.
  constexpr std::size_t kStepBytes = 480;
  for (std::size_t at = 0; at < bytes.size(); at += kStepBytes) {
    const auto samples = decode_headerless(std::string_view(bytes).substr(at, kStepBytes), format_.encoding);
    if (detector_outdated_ && !speaking()) restart_detector();
    samples_.insert(samples_.end(), samples.begin(), samples.end());
    detect(samples, edges);
    detect_idleness(edges);
  }
  return edges;
}

void InputBuffer::detect(std::span<const std::int16_t> samples, std::vector<Edge>& edges) {
  if (!detector_ || !detection_) return;
  for (const audio::TurnEdge& edge : detector_->feed(samples)) {
    const std::int64_t position = detector_start_ + edge.sample;
    if (turn_start_) {
      const std::int64_t stop = std::min(end(), position + samples_in(detection_->silence_duration_ms));
      edges.push_back(end_turn(Edge::Kind::speech_stopped, *turn_start_, stop));
    } else {
      turn_start_ = std::max(first_, position - samples_in(detection_->prefix_padding_ms));
      waiting_since_.reset();
      edges.push_back({Edge::Kind::speech_started, ms_at(*turn_start_)});
    }
  }
  if (!turn_start_) {
    drop_before(end() - samples_in(kIdleAudioMs));
  } else if (end() - *turn_start_ >= samples_in(kMaxTurnSeconds * 1000)) {
    edges.push_back(end_turn(Edge::Kind::speech_stopped, *turn_start_, end()));
    restart_detector();
  }
}

void InputBuffer::detect_idleness(std::vector<Edge>& edges) {
  if (!waiting_since_ || !detection_ || !detection_->idle_timeout_ms) return;
  const std::int64_t start = std::max(*waiting_since_, playback_end_);
  if (end() - start < samples_in(*detection_->idle_timeout_ms)) return;
  edges.push_back(end_turn(Edge::Kind::idle_timeout, start, end()));
  waiting_since_.reset();
}

InputBuffer::Edge InputBuffer::end_turn(Edge::Kind kind, std::int64_t start, std::int64_t stop) {
  drop_before(start);
  // Live text may have taken the turn's end already.
  const std::int64_t count = std::max<std::int64_t>(0, stop - first_);
  audio::Clip turn{format_.rate(), {samples_.begin(), samples_.begin() + count}};
  drop_before(stop);
  rewind();
  turn_start_.reset();
  return {kind, ms_at(start), ms_at(stop), std::move(turn)};
}

audio::Clip InputBuffer::take_all() {
  audio::Clip all{format_.rate(), {samples_.begin(), samples_.end()}};
  drop_before(end());
  rewind();
  half_sample_.clear();
  restart_detector();
  return all;
}

std::vector<std::int16_t> InputBuffer::read_ahead(std::size_t most) {
  const std::int64_t start = std::max({read_, first_, turn_start_.value_or(0)});
  read_ = std::min(end(), start + static_cast<std::int64_t>(most));
  return {samples_.begin() + (start - first_), samples_.begin() + (read_ - first_)};
}

void InputBuffer::drop_before(std::int64_t position) {
  if (position <= first_) return;
  samples_.erase(samples_.begin(), samples_.begin() + (position - first_));
  first_ = position;
}

void InputBuffer::restart_detector() {
  turn_start_.reset();
  detector_.reset();
  detector_outdated_ = false;
  detector_start_ = end();
  if (detection_) {
    detector_.emplace(format_.rate(),
                      audio::TurnOptions{static_cast<float>(detection_->threshold), detection_->silence_duration_ms},
                      model_);
  }
}

}  // namespace quire::server::realtime
