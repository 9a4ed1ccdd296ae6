#pragma once

#include <array>
#include <deque>
#include <memory>
#include <string_view>

#include "server/http/peer.h"

namespace quire::server {

// Connections that the server has no room for. Each stays open until its client has left, and what it sends is dropped:
// closing at once would fail the client's next write, and many clients then never read why they were refused.
// It lives on the I/O thread, which must have ended before it is destroyed.
class RefusedConnections {
 public:
  // Beyond `most`, the oldest is closed.
  explicit RefusedConnections(std::size_t most) : most_(most) {}

  // Never waits: `reply` must fit a socket's buffer.
  void refuse(Socket socket, std::string_view reply);
  // Closes those that have lingered for their time by `now`.
  void tick(SteadyClock::time_point now);
  void close_all();

 private:
  struct Connection {
    Socket socket;
    SteadyClock::time_point deadline;
  };

  void drop_input(const std::shared_ptr<Connection>& connection);
  void close_oldest();

  std::size_t most_;
  std::deque<std::shared_ptr<Connection>> connections_;  // the oldest first
  std::array<char, 16 * kKiB> dropped_;                  // shared by all, since nothing reads it
};

}  // namespace quire::server
