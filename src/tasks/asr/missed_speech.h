#pragma once

#include <span>
#include <vector>

#include "tasks/asr/words.h"

// Sets a model's words beside the speech that the detector heard.
namespace quire::tasks {

// In frames: how far a word reaches beyond its anchor, and a phrase beyond its timestamps.
inline constexpr int kWordReach = 35;
// In frames: the least speech that counts as missed, where it is the rest of a stretch that has words.
inline constexpr int kLeastMissedRest = 100;

audio::FrameRange covered_by(const TimedWord& word);
// The speech before `end` that none of the ranges covers, with a margin.
std::vector<audio::FrameRange> speech_outside(const audio::Activity& activity, std::vector<audio::FrameRange> covered,
                                              int end);
// Whether a part is worth decoding by itself. One nearly as long as its window would only give the same words.
bool is_much_shorter(audio::FrameRange part, const audio::Activity& window);

// Whether the detector heard something like a voice there.
bool is_voiced(const audio::Activity& activity, audio::FrameRange frames);
// The same, at more than a third of the words.
bool are_voiced(const audio::Activity& activity, std::span<const TimedWord> words);

}  // namespace quire::tasks
