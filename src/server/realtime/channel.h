#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/service.h"
#include "server/http/exchange.h"
#include "server/realtime/items.h"
#include "tasks/voice/turn_memory.h"

namespace quire::server::realtime {

// The way into a session from other threads, and the way out to its client. All of a session's state is touched only
// inside now() or later(), which never overlap.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  explicit Channel(runtime::Service& service) : strand_(service.workers()) {}

  void now(const std::function<void()>& step);
  // On a worker thread, in the order given. It never waits, so the engine and the I/O thread may call it.
  void later(std::function<void()> step);
  // later(), for a task.
  tasks::Post poster() { return std::bind_front(&Channel::later, shared_from_this()); }

  std::shared_ptr<WebSocket> socket;  // from the handshake to the close

  void send(std::string_view type, const Json& fields = Json::object()) const;
  void send_error(const Error& error, const std::optional<std::string>& client_event_id = std::nullopt) const;
  // `type` is conversation.item.added or .done.
  void send_item(std::string_view type, const Item& item, const ItemList& conversation) const;

 private:
  Strand strand_;
  std::mutex state_mutex_;
};

// OpenAI's {message, type, param, code}.
Json describe_error(const Error& error);

}  // namespace quire::server::realtime
