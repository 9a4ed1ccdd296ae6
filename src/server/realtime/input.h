#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "audio/vad/turn_detector.h"
#include "server/realtime/settings.h"

namespace quire::server::realtime {

// Of audio in the buffer and awaiting transcription, together.
inline constexpr int kMaxBufferSeconds = 300;
// With turn detection, speech that never pauses is cut here.
inline constexpr int kMaxTurnSeconds = 120;

// The audio that a client has appended and not yet committed, and the turns that are detected in it.
class InputBuffer {
 public:
  struct Edge {
    enum class Kind { speech_started, speech_stopped, idle_timeout } kind;
    // In milliseconds since the session's first sample, padding included. Speech that starts has no end yet.
    std::int64_t start_ms;
    std::int64_t end_ms = 0;
    audio::Clip audio = {};
  };

  explicit InputBuffer(audio::VadModel model) : model_(std::move(model)) {}

  // A new format empties the buffer.
  void configure(AudioFormat format, const std::optional<TurnDetection>& detection);

  std::vector<Edge> append(std::string bytes);
  audio::Clip take_all();

  // For live text, which hears a turn before it is committed: at most `most` samples that follow those last read. A
  // turn or a commit still includes them, unless they are dropped.
  std::vector<std::int16_t> read_ahead(std::size_t most);
  void drop_read() { drop_before(read_); }
  void rewind() { read_ = 0; }

  // The idle timeout counts appended audio. It runs while the server waits for the user, and starts anew each time.
  void set_waiting(bool waiting);
  // The client will be playing a reply for this long from now, which is not idle time.
  void expect_playback(double ms) { playback_end_ = end() + samples_in(static_cast<std::int64_t>(ms)); }

  bool speaking() const { return turn_start_.has_value(); }
  std::size_t size() const { return samples_.size(); }
  double seconds() const { return static_cast<double>(samples_.size()) / format_.rate(); }

 private:
  void detect(std::span<const std::int16_t> samples, std::vector<Edge>& edges);
  void detect_idleness(std::vector<Edge>& edges);
  Edge end_turn(Edge::Kind kind, std::int64_t start, std::int64_t stop);
  void drop_before(std::int64_t position);
  void restart_detector();
  std::int64_t end() const { return first_ + std::ssize(samples_); }
  std::int64_t samples_in(std::int64_t ms) const { return ms * format_.rate() / 1000; }
  std::int64_t ms_at(std::int64_t position) const { return position * 1000 / format_.rate(); }

  audio::VadModel model_;
  AudioFormat format_;
  std::optional<TurnDetection> detection_;
  std::optional<audio::TurnDetector> detector_;
  bool detector_outdated_ = false;  // its settings changed during a turn, which it is left to finish
  std::deque<std::int16_t> samples_;
  std::string half_sample_;  // an append may end inside a sample
  // Positions count samples from the session's first.
  std::int64_t first_ = 0;
  std::int64_t read_ = 0;
  std::int64_t detector_start_ = 0;
  std::optional<std::int64_t> turn_start_;
  std::optional<std::int64_t> waiting_since_;
  std::int64_t playback_end_ = 0;
};

}  // namespace quire::server::realtime
