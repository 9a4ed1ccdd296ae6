#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/body/spool.h"

namespace quire::server::wyoming {

// The most that a connection reads or writes at once.
inline constexpr Bytes kPieceBytes = 8 * kKiB;

// What a connection must know of its session.
struct SessionState {
  std::uint64_t pieces_wanted = 1;  // of input, since the start
  bool has_request = false;
  // Since when it has had nothing to do and no part of an event.
  std::optional<std::chrono::steady_clock::time_point> idle_since;
  bool has_ended = false;  // so nothing more will be sent
};

// The way from a session, on the workers, to its connection, on the I/O thread. Safe from any thread. It may outlive
// the connection, so it holds nothing of Asio's.
class SessionLink {
 public:
  // `wake` asks the connection to look here. It is never called after detach().
  SessionLink(const std::shared_ptr<Ledger>& ledger, std::function<void()> wake)
      : wake_(std::move(wake)), unsent_(ledger) {}

  // For the session.

  // What the client has not taken waits in a spool, so a slow one holds up no work. Throws when that has no room.
  void send(std::string_view bytes);
  // These bytes follow all others, and need no room in the spool.
  void send_last(std::string bytes);
  bool has_unsent() const;
  void report(const SessionState& state);
  bool is_detached() const;

  // For the connection.

  std::string take_piece();
  SessionState state() const;
  void detach();

 private:
  mutable std::mutex mutex_;
  std::function<void()> wake_;
  Spool unsent_;
  std::string last_;
  SessionState state_;
};

}  // namespace quire::server::wyoming
