#pragma once

#include <optional>
#include <string>
#include <vector>

namespace quire::audio {

inline constexpr int kMostListedWarnings = 20;

// What a listener should know of a recording that could be read all the same. All of it is ASCII.
class Warnings {
 public:
  void note(std::string text);
  void note_damage(std::string text);
  // Losses that are less than a second apart are told as one.
  void note_loss(double from_seconds, double to_seconds);

  bool has_damage() const { return has_damage_; }
  // In order of time. One more counts those beyond kMostListedWarnings.
  std::vector<std::string> texts() const;

 private:
  std::vector<std::string> listed_;
  long count_ = 0;
  bool has_damage_ = false;
  std::optional<std::pair<double, double>> loss_;  // that the latest warning tells of
};

}  // namespace quire::audio
