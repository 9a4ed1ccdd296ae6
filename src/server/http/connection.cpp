#include "server/http/peer.h"

#include <spdlog/spdlog.h>

#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "base/ascii.h"
#include "server/http/request_parser.h"
#include "server/limits.h"

namespace quire::server {
namespace {

// One read is nearly always outstanding, also while a reply is awaited: that is how a client's leaving is noticed.
class HttpConnection final : public Peer, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(Socket socket, App& app, Peers& peers)
      : socket_(std::move(socket)),
        signal_(socket_.get_executor(), SteadyClock::time_point::max()),
        app_(app),
        peers_(peers) {}

  asio::awaitable<void> serve() {
    for (bool more = true; more;) {
      more = co_await serve_request();
      if (input_.empty()) idle_since_ = SteadyClock::now();
    }
  }

  void finish() {
    detach_exchange();
    disconnect();
    peers_.erase(shared_from_this());
  }

  void tick(SteadyClock::time_point now) override {
    if (now < deadline_) return;
    timed_out_ = true;
    if (writing_) disconnect();
    signal_.cancel();
  }

  void abort(const Error& error) override {
    if (exchange_) exchange_->abort(error);
    signal_.cancel();
  }

  void disconnect() override {
    boost::system::error_code ignored;
    socket_.close(ignored);
    client_gone_ = true;
    signal_.cancel();
  }

  bool busy() const override { return exchange_ != nullptr || writing_; }
  SteadyClock::time_point idle_since() const override { return idle_since_; }

 private:
  // True if the connection can take another request.
  asio::awaitable<bool> serve_request() {
    RequestParser parser;
    try {
      const bool arrived = co_await read_head(parser);
      if (!arrived) co_return false;
      RequestHead head = parser.take_head();
      const Framing framing{parser.is_http_11(), parser.keep_alive(), head.method == "HEAD"};
      open_exchange(std::move(head), framing);
      if (exchange_->admit(parser.content_length())) co_await read_body(parser);
    } catch (const Error& error) {
      if (!exchange_) open_exchange({}, {.keep_alive = false});
      exchange_->fail(error);
    }
    if (!parser.done()) exchange_->close_afterwards();
    const bool keep_alive = co_await send_reply();
    if (!keep_alive && socket_.is_open()) co_await linger();
    co_return keep_alive;
  }

  asio::awaitable<bool> read_head(RequestParser& parser) {
    set_deadline(app_.options.idle_timeout);
    for (bool started = false;;) {
      if (parser.read_head(input_)) co_return true;
      if (!started && !input_.empty()) set_deadline(app_.options.idle_timeout);
      started = started || !input_.empty();
      if (client_gone_ || (timed_out_ && !started)) co_return false;
      if (timed_out_) throw HttpError(408, "the request's headers did not arrive within --idle-timeout");
      co_await next_event();
    }
  }

  // Dispatches the request once its body is whole.
  asio::awaitable<void> read_body(RequestParser& parser) {
    const bool client_waits = lower_case(exchange_->head().header("expect").value_or("")) == "100-continue";
    if (client_waits && parser.is_http_11() && !parser.done()) co_await send("HTTP/1.1 100 Continue\r\n\r\n");
    const std::function<void(std::string_view)> sink = [this](std::string_view bytes) {
      exchange_->feed(bytes);
      const std::chrono::microseconds earned(bytes.size() * 1'000'000 / kLeastUploadBytesPerSecond);
      deadline_ = std::min(deadline_ + earned, SteadyClock::now() + app_.options.idle_timeout);
    };
    set_deadline(app_.options.idle_timeout);
    for (parser.read_body(input_, sink); !parser.done(); parser.read_body(input_, sink)) {
      if (client_gone_ || exchange_->ended()) co_return;
      if (timed_out_) throw HttpError(408, "the request's body stalled for longer than --idle-timeout");
      co_await next_event();
    }
    exchange_->dispatch();
  }

  asio::awaitable<bool> send_reply() {
    clear_deadline();
    while (socket_.is_open()) {
      HttpExchange::Output output = exchange_->take_output();
      if (output.upgrade) {
        co_await stop_reading();
        serve_websocket(std::move(socket_), std::move(exchange_), std::move(output.upgrade), peers_);
        co_return false;
      }
      // Before the last bytes, so that a client that has its reply also finds it in the metrics and the log.
      if (output.last) detach_exchange();
      if (!output.bytes.empty()) co_await send(output.bytes);
      if (output.last) co_return output.keep_alive&& socket_.is_open();
      if (!output.bytes.empty()) continue;
      if (client_gone_) break;
      co_await next_event();
    }
    disconnect();
    co_return false;
  }

  // Closing with unread input would reset the connection, and the client could lose the reply that says why.
  asio::awaitable<void> linger() {
    boost::system::error_code ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    set_deadline(kLingerTime);
    while (!client_gone_ && !timed_out_) {
      input_.clear();
      co_await next_event();
    }
  }

  asio::awaitable<void> send(std::string_view bytes) {
    boost::system::error_code failure;
    writing_ = true;
    set_deadline(app_.options.idle_timeout);
    start_read();
    co_await asio::async_write(socket_, asio::buffer(bytes), asio::redirect_error(asio::use_awaitable, failure));
    clear_deadline();
    writing_ = false;
    if (failure) disconnect();
  }

  // Resumes on input, on output to send, on a timeout or on an abort.
  asio::awaitable<void> next_event() {
    start_read();
    return signal_.async_wait(asio::redirect_error(asio::use_awaitable, signal_status_));
  }

  void start_read() {
    if (reading_ || client_gone_ || input_.size() >= kMaxHeaderBytes) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(read_buffer_),
                            [self = shared_from_this()](boost::system::error_code failure, std::size_t count) {
                              self->reading_ = false;
                              self->idle_since_ = SteadyClock::time_point::max();
                              self->input_.append(self->read_buffer_.data(), count);
                              self->client_gone_ = self->client_gone_ || failure.failed();
                              self->signal_.cancel();
                            });
  }

  asio::awaitable<void> stop_reading() {
    boost::system::error_code ignored;
    socket_.cancel(ignored);
    while (reading_) co_await next_event();
  }

  void open_exchange(RequestHead head, Framing framing) {
    auto wake = [weak = weak_from_this(), executor = socket_.get_executor()] {
      asio::post(executor, [weak] {
        const auto self = weak.lock();
        if (!self) return;
        // Also while a write to a slow client is pending, so that what the engine has posted moves on to the spool.
        if (const auto exchange = self->exchange_) exchange->run_posted();
        self->signal_.cancel();
      });
    };
    exchange_ = std::make_shared<HttpExchange>(app_, std::move(head), framing, std::move(wake));
  }

  void detach_exchange() {
    if (const auto exchange = std::move(exchange_)) exchange->detach();
  }

  void set_deadline(std::chrono::seconds from_now) {
    deadline_ = SteadyClock::now() + from_now;
    timed_out_ = false;
  }

  void clear_deadline() {
    deadline_ = SteadyClock::time_point::max();
    timed_out_ = false;
  }

  Socket socket_;
  asio::steady_timer signal_;  // never expires: cancelling it resumes the coroutine
  boost::system::error_code signal_status_;
  App& app_;
  Peers& peers_;
  std::shared_ptr<HttpExchange> exchange_;
  std::array<char, 8 * kKiB> read_buffer_;
  std::string input_;
  SteadyClock::time_point deadline_ = SteadyClock::time_point::max();
  // A new connection has a second to start its request.
  SteadyClock::time_point idle_since_ = SteadyClock::now() + std::chrono::seconds(1);
  bool reading_ = false;
  bool writing_ = false;
  bool client_gone_ = false;
  bool timed_out_ = false;
};

}  // namespace

void serve_http(Socket socket, App& app, Peers& peers) {
  const auto executor = socket.get_executor();
  const auto connection = std::make_shared<HttpConnection>(std::move(socket), app, peers);
  peers.insert(connection);
  asio::co_spawn(executor, connection->serve(), [connection](const std::exception_ptr& fault) {
    connection->finish();
    try {
      if (fault) std::rethrow_exception(fault);
    } catch (const std::exception& error) {
      spdlog::error("a connection failed: {}", error.what());
    }
  });
}

}  // namespace quire::server
