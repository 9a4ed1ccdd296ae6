#include "text/chat/marker_guard.h"

#include <algorithm>

namespace quire::text {
namespace {

constexpr char kMarkerBreak = '\xFF';  // valid UTF-8 never has it

}  // namespace

void MarkerGuard::watch(std::string_view marker, const Tokenizer& tokenizer) {
  if (!tokenizer.has_special(marker)) return;
  markers_.push_back(marker);
  longest_ = std::max(longest_, marker.size());
}

std::string MarkerGuard::push(std::string_view text) {
  const auto is_finished = [&](std::string_view marker) {
    for (std::size_t cut = 1; cut < marker.size(); ++cut) {
      if (tail_.ends_with(marker.substr(0, cut)) && text.starts_with(marker.substr(cut))) return true;
    }
    return false;
  };
  std::string guarded(text);
  if (std::ranges::any_of(markers_, is_finished)) guarded.insert(guarded.begin(), kMarkerBreak);
  tail_ += text;
  tail_.erase(0, tail_.size() - std::min(tail_.size(), longest_));
  return guarded;
}

void MarkerGuard::remove_breaks(std::string& text) { std::erase(text, kMarkerBreak); }

}  // namespace quire::text
