#include "audio/window_cutter.h"

#include <algorithm>

namespace quire::audio {
namespace {

// In frames. Whisper cannot place its first word later than 1 s, so a longer silence before a window is passed over.
constexpr int kLongLead = 150;
constexpr int kLeadKept = 50;

std::size_t samples_in(int frames) { return static_cast<std::size_t>(frames) * kFrameSamples; }

}  // namespace

double Window::seconds_at(int frame) const { return seconds_of(start + std::min(samples_in(frame), samples.size())); }

Window Window::rest_from(int frame) const {
  const std::size_t skipped = std::min(samples_in(frame), samples.size());
  return {start + skipped, std::span(samples).subspan(skipped), ends_in_speech};
}

std::optional<Window> WindowCutter::next() {
  // One sample more than a window tells whether this is the last. The room beyond it is for a decoder's last packet.
  pending_.reserve(kWindowSamples + kSpeechRate);
  source_->read(kWindowSamples + 1 - pending_.size(), pending_);
  const bool last = pending_.size() <= kWindowSamples;
  Window window(position_, std::span(pending_).first(std::min(pending_.size(), kWindowSamples)), false);
  const FrameRange sound = window.loudness.sound();

  if (!(last && position_ == 0) && sound.start > kLongLead) {
    drop(samples_in(sound.start - kLeadKept));
    return std::nullopt;
  }
  if (last) {
    position_ += pending_.size();
    pending_ = Samples();
    ended_ = true;
  } else if (sound.length() == 0) {
    drop(samples_in(kWindowFrames - kLeadKept));
  } else if (const std::optional<int> cut = cut_at_pause(window.loudness)) {
    window.samples.resize(samples_in(*cut));
    window.loudness.truncate(*cut);
    drop(window.samples.size());
  } else {
    window.ends_in_speech = blocked_ = true;
  }
  if (sound.length() == 0) return std::nullopt;
  return window;
}

void WindowCutter::resume_at(int frame) {
  drop(samples_in(frame));
  blocked_ = false;
}

void WindowCutter::drop(std::size_t samples) {
  pending_.erase(pending_.begin(), pending_.begin() + static_cast<std::ptrdiff_t>(samples));
  position_ += samples;
}

}  // namespace quire::audio
