#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace quire::text {

// Cuts a stream of bytes into markers and other bytes. Which markers count may change after each symbol.
class MarkerScanner {
 public:
  struct Symbol {
    std::string_view marker;  // empty for a byte
    char byte = 0;
  };

  void add(char byte) { held_ += byte; }
  // These bytes come next, before those that are held.
  void put_back(std::string_view bytes) { held_.insert(0, bytes); }

  // Empty if nothing is held, or only what may yet become a marker. With `is_last`, no more bytes will come.
  std::optional<Symbol> next(std::span<const std::string_view> markers, bool is_last = false) {
    if (held_.empty()) return std::nullopt;
    for (const std::string_view marker : markers) {
      if (held_.starts_with(marker)) {
        held_.erase(0, marker.size());
        return Symbol{marker};
      }
      if (!is_last && marker.starts_with(held_)) return std::nullopt;
    }
    const char byte = held_.front();
    held_.erase(0, 1);
    return Symbol{.byte = byte};
  }

  const std::string& held() const { return held_; }
  auto operator<=>(const MarkerScanner&) const = default;

 private:
  std::string held_;
};

}  // namespace quire::text
