#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "server/body/json.h"
#include "server/http/http.h"
#include "server/http/websocket.h"
#include "server/ops/usage.h"

namespace quire::batch {
class Request;
}
namespace quire::runtime {
class Service;
struct ServedModel;
}  // namespace quire::runtime

namespace quire::server {

struct App;

// One request and its reply, as a route's `start` sees them. It may return at once and keep the pointer, to answer
// later. Safe from any thread, and no call waits for the client.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual App& app() const = 0;
  // Only on routes that are not Access::open: the others answer while the models load.
  virtual runtime::Service& service() const = 0;
  virtual const RequestHead& head() const = 0;
  virtual const std::string& id() const = 0;
  // The index of the client's key. What is cached for one tenant must not serve another.
  virtual int tenant() const = 0;

  // With Queued::yes: the request's place in the engine. It is cancelled when the client leaves.
  virtual std::shared_ptr<batch::Request> engine_request() const = 0;

  // Runs `step` on the I/O thread, in the order given, unless the client has left. What it throws fails the reply.
  // The calls from here to on_abandoned() may touch a disk, so the engine's thread makes them only through this.
  virtual void post(std::function<void()> step) = 0;

  // Once the reply has ended, or the client has left, writing does nothing.
  virtual void add_header(std::string name, std::string value) = 0;
  virtual void reply(std::string_view content_type, std::string_view body, int status = 200) = 0;

  enum class Delivery {
    whole,    // sent at end(), with its length, so fail() can still replace it
    chunked,  // sent as it is written; fail() breaks the connection
    events,   // server-sent events; fail() sends an error event
  };
  // Starts a 200 reply. What the client has not yet taken waits on disk.
  virtual void begin(std::string_view content_type, Delivery delivery) = 0;
  virtual void write(std::string_view bytes) = 0;
  virtual void end() = 0;
  virtual void fail(const Error& error) = 0;
  // Answers a WebSocket handshake. The log line and the metrics are written when the socket closes.
  virtual void upgrade(std::shared_ptr<WebSocketSession> session) = 0;

  // Calls `then` once, on the I/O thread, when the client has taken all that was written. Never, if it leaves first.
  virtual void when_drained(std::function<void()> then) = 0;
  // Calls `then` if the client leaves, or the server gives up, before the reply has ended: at once if that is past.
  virtual void on_abandoned(std::function<void()> then) = 0;

  // For the metrics and the log line. Name the model first. Usage adds up.
  virtual void set_model(const runtime::ServedModel& model) = 0;
  virtual void count(const Usage& usage) = 0;
  // Its first call sets the time to the first token.
  virtual void mark_output() = 0;

  void reply_json(const Json& body) { reply("application/json", to_text(body)); }
  void begin_events() { begin("text/event-stream; charset=utf-8", Delivery::events); }
  // `data` is one line: JSON, or [DONE].
  void send_event(std::string_view data) { write(fmt::format("data: {}\n\n", data)); }
};

using ExchangePtr = std::shared_ptr<Exchange>;

}  // namespace quire::server
