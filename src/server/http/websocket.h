#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/bytes.h"

namespace quire::server {

// The sending side of a WebSocket. Safe from any thread. Calls after the close do nothing.
class WebSocket {
 public:
  virtual ~WebSocket() = default;
  // Queues one text message. A peer that falls too far behind is dropped.
  virtual void send(std::string text) = 0;
  // Calls `then` once, on the I/O thread, when all that is queued has been written. Never, if the socket closes first.
  virtual void when_drained(std::function<void()> then) = 0;
  // After what is queued.
  virtual void close() = 0;
};

// What a peer may leave unread whatever others hold, which its session must lease. A backlog beyond it is leased as it
// grows, up to the limit.
inline constexpr Bytes kOwnUnsentBytes = 128 * kKiB;
inline constexpr Bytes kMaxUnsentBytes = 2 * kMiB;

// A route's side of a WebSocket. It is released once on_close has returned.
class WebSocketSession {
 public:
  virtual ~WebSocketSession() = default;
  // On the I/O thread, after the handshake.
  virtual void on_open(std::shared_ptr<WebSocket> socket) = 0;
  // On the I/O thread, each time that a message has grown. Once this refuses, on_message gets none of its text.
  virtual bool make_room(Bytes message_bytes) = 0;
  // On a worker thread, one message at a time: the next is not read until this returns. An exception closes the socket.
  virtual void on_message(std::string text) = 0;
  // On the I/O thread, last, and never during on_message.
  virtual void on_close() = 0;
  // Asked on the I/O thread while the server shuts down: a session that is not busy is closed before the grace ends.
  virtual bool busy() const = 0;
};

}  // namespace quire::server
