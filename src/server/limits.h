#pragma once

#include <cstddef>

#include "base/bytes.h"

// The limits that no option changes. docs/api.md states each one.
namespace quire::server {

inline constexpr Bytes kMaxHeaderBytes = 16 * kKiB;
inline constexpr std::size_t kMaxHeaderCount = 100;

inline constexpr Bytes kMaxJsonBytes = 4 * kMiB;
inline constexpr std::size_t kMaxJsonDepth = 64;
inline constexpr std::size_t kMaxJsonValues = 500'000;
inline constexpr std::size_t kMaxJsonKeys = 2048;  // in one object

inline constexpr std::size_t kMaxFormParts = 64;
inline constexpr std::size_t kMaxFormFiles = 1;
inline constexpr Bytes kMaxFormTextBytes = 32 * kKiB;  // all names and text fields together
inline constexpr Bytes kMaxPartHeaderBytes = 4 * kKiB;

// Bodies and unsent replies beyond this wait on disk, so a slow client holds no more memory than a quick one.
inline constexpr Bytes kSpoolMemoryBytes = 8 * kKiB;
// What one connection may hold outside its request's share: read buffer, headers, form text and spools.
inline constexpr Bytes kConnectionBytes = 64 * kKiB;

}  // namespace quire::server
