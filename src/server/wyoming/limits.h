#pragma once

#include <chrono>
#include <cstddef>

#include "base/bytes.h"

// docs/voice.md states each one.
namespace quire::server::wyoming {

// Either holds the longest text, even with every character escaped.
inline constexpr Bytes kMaxLineBytes = 256 * kKiB;
inline constexpr Bytes kMaxDataBytes = 256 * kKiB;
inline constexpr Bytes kMaxPayloadBytes = 64 * kMiB;

inline constexpr int kLeastRate = 4'000;
inline constexpr int kMostRate = 192'000;
inline constexpr int kMostWidth = 4;
inline constexpr int kMostChannels = 32;
inline constexpr int kMaxAudioSeconds = 300;
// More than Whisper's prompt holds.
inline constexpr Bytes kMaxKeywordBytes = kKiB;

inline constexpr std::size_t kMaxTextCharacters = 16'384;

// From a request's first event to its last.
inline constexpr std::chrono::minutes kMaxRequestTime{15};

}  // namespace quire::server::wyoming
