#pragma once

#include <utility>  // Asio 1.81's awaitable.hpp needs it first

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <memory>
#include <set>

#include "server/app.h"
#include "server/http/http_exchange.h"

// The kinds of connection, as the listener sees them. Everything here runs on the I/O thread.
namespace quire::server {

namespace asio = boost::asio;
using Socket = asio::ip::tcp::socket;
using SteadyClock = std::chrono::steady_clock;

class Peer {
 public:
  virtual ~Peer() = default;
  // Called about once a second, and more often while draining. One timer for all costs less than one per write.
  virtual void tick(SteadyClock::time_point now) = 0;
  // The grace period is over: tell the client so.
  virtual void abort(const Error& error) = 0;
  virtual void disconnect() = 0;
  // Whether the process must wait for it before it exits.
  virtual bool busy() const = 0;
  // From then on it may be closed to make room for another.
  virtual SteadyClock::time_point idle_since() const { return SteadyClock::time_point::max(); }
};

using Peers = std::set<std::shared_ptr<Peer>>;

// Serves requests until the connection ends. It is among `peers` meanwhile.
void serve_http(Socket socket, App& app, Peers& peers);

// Finishes the handshake of an upgraded request, and serves its session. It detaches the exchange at the end.
void serve_websocket(Socket socket, std::shared_ptr<HttpExchange> exchange, std::shared_ptr<WebSocketSession> session,
                     Peers& peers);

}  // namespace quire::server
