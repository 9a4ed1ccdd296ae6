#pragma once

#include <array>
#include <string_view>

namespace quire::tasks {

// How long live text waits before it commits to a word. All in seconds of audio.
struct LivePace {
  std::string_view name;
  double interval;  // between the ends of two passes, at least
  double hold;      // from the end of the first of two or more passes that agree on a word
  double age;       // that must follow a word for one pass to be enough
  double pause;     // after which one pass is enough for all the words before it
};

// By the names of the Realtime API's `delay`.
inline constexpr std::array<LivePace, 5> kLivePaces{{
    {"minimal", 0.2, 0, 1, 0.15},
    {"low", 0.3, 0.3, 1.5, 0.2},
    {"medium", 0.3, 0.65, 2, 0.25},
    {"high", 0.5, 1.4, 3, 0.5},
    {"xhigh", 1, 2.5, 4, 1},
}};

inline constexpr LivePace kUsualPace = kLivePaces[2];

}  // namespace quire::tasks
