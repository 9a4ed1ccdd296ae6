#include "audio/warnings.h"

#include <fmt/format.h>

namespace quire::audio {

void Warnings::note(std::string text) {
  ++count_;
  if (count_ <= kMostListedWarnings) listed_.push_back(std::move(text));
  loss_.reset();
}

void Warnings::note_damage(std::string text) {
  note(std::move(text));
  has_damage_ = true;
}

void Warnings::note_loss(double from_seconds, double to_seconds) {
  if (loss_ && from_seconds - loss_->second < 1) {
    from_seconds = loss_->first;
    if (count_ <= kMostListedWarnings) listed_.pop_back();
    --count_;
  }
  note_damage(fmt::format("the audio from {:.2f} s to {:.2f} s is damaged, and what could not be decoded is silence",
                          from_seconds, to_seconds));
  loss_ = {from_seconds, to_seconds};
}

std::vector<std::string> Warnings::texts() const {
  std::vector<std::string> texts = listed_;
  if (count_ > kMostListedWarnings) texts.push_back(fmt::format("and {} more", count_ - kMostListedWarnings));
  return texts;
}

}  // namespace quire::audio
