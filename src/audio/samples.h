#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace quire::audio {

// One channel; full scale is -1 to 1.
using Samples = std::vector<float>;
// [channel][sample]
using Planes = std::vector<Samples>;

// What the speech models hear: 16 kHz, in windows of 30 s and frames of 10 ms.
inline constexpr int kAsrRate = 16000;
inline constexpr int kFrameSamples = 160;
inline constexpr int kFramesPerSecond = kAsrRate / kFrameSamples;
inline constexpr int kWindowFrames = 30 * kFramesPerSecond;
inline constexpr std::size_t kWindowSamples = std::size_t{kWindowFrames} * kFrameSamples;

constexpr double seconds_of(std::uint64_t samples) { return static_cast<double>(samples) / kAsrRate; }

}  // namespace quire::audio
