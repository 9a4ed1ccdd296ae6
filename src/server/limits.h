#pragma once

#include <chrono>
#include <cstddef>

#include "base/bytes.h"
#include "base/ledger.h"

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

inline constexpr int kMaxSamples = 128;
inline constexpr std::size_t kMaxChoices = 1024;  // prompts x samples
inline constexpr std::size_t kMaxStopStrings = 64;
inline constexpr Bytes kMaxStopBytes = kKiB;

// What speaking a text holds: the few sentences that are synthesised ahead, and an encoder, at normal speed.
inline constexpr Bytes kTtsRequestBytes = 4 * kMiB;

// A body must arrive at least this fast, on average over the idle timeout.
inline constexpr Bytes kLeastUploadBytesPerSecond = kKiB;

// After its last reply, a connection's input is read and dropped for this long, so that the reply is not lost.
inline constexpr std::chrono::seconds kLingerTime(5);
inline constexpr int kMaxRefusedConnections = 1024;  // that linger at one time

// What one connection may hold outside its request's lease: read buffer, headers, form text and spools.
inline constexpr Bytes kConnectionBytes = 64 * kKiB;
// Sessions and stored responses leave this much of the `clients` account free, so that new clients can still connect.
inline Bytes kept_for_connections(const Ledger& ledger) { return ledger.capacity(Account::clients) / 4; }

}  // namespace quire::server
