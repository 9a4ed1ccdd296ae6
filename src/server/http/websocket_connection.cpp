#include "server/http/peer.h"

#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>
#include <mutex>

#include "base/ascii.h"
#include "runtime/service.h"

namespace quire::server {
namespace {

namespace ws = boost::beast::websocket;

constexpr Bytes kMessagePieceBytes = 256 * kKiB;

// The session's end. It may outlive the connection and the I/O thread, so it holds nothing of Asio's.
class Outbox final : public WebSocket {
 public:
  struct Next {
    std::optional<std::string> message;
    bool close = false;
  };

  Outbox(std::shared_ptr<Ledger> ledger, std::function<void()> wake)
      : backlog_(std::move(ledger), Account::clients), wake_(std::move(wake)) {}

  void send(std::string text) override {
    const std::scoped_lock lock(mutex_);
    if (!wake_ || closing_ || overflow_) return;
    bytes_ += text.size();
    if (messages_.empty()) {
      // One message may be larger than the limit: only a backlog shows a slow peer.
      backlog_.record(leased_bytes());
    } else {
      overflow_ = bytes_ > kMaxUnsentBytes || !backlog_.try_resize(leased_bytes());
    }
    messages_.push_back(std::move(text));
    if (messages_.size() == 1 || overflow_) wake_();
  }

  void when_drained(std::function<void()> then) override {
    const std::scoped_lock lock(mutex_);
    if (!wake_) return;
    on_drained_.push_back(std::move(then));
    wake_();
  }

  void close() override {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    if (wake_) wake_();
  }

  bool overflowed() const {
    const std::scoped_lock lock(mutex_);
    return overflow_;
  }

  // Called when nothing is being written.
  Next take() {
    std::unique_lock lock(mutex_);
    if (!messages_.empty()) {
      Next next{std::move(messages_.front())};
      bytes_ -= next.message->size();
      backlog_.record(leased_bytes());
      messages_.pop_front();
      return next;
    }
    const bool closing = closing_;
    const auto callbacks = std::exchange(on_drained_, {});
    lock.unlock();
    for (const auto& callback : callbacks) callback();
    return {.close = closing};
  }

  void detach() {
    std::unique_lock lock(mutex_);
    wake_ = nullptr;
    messages_.clear();
    backlog_.release();
    const auto never_called = std::exchange(on_drained_, {});
    lock.unlock();
  }

 private:
  Bytes leased_bytes() const { return bytes_ - std::min(bytes_, kOwnUnsentBytes); }

  Lease backlog_;
  mutable std::mutex mutex_;
  std::function<void()> wake_;
  std::deque<std::string> messages_;
  Bytes bytes_ = 0;
  std::vector<std::function<void()>> on_drained_;
  bool closing_ = false;
  bool overflow_ = false;
};

class WebSocketConnection final : public Peer, public std::enable_shared_from_this<WebSocketConnection> {
  using Status = boost::system::error_code;

 public:
  WebSocketConnection(Socket socket, std::shared_ptr<HttpExchange> exchange, std::shared_ptr<WebSocketSession> session,
                      Peers& peers)
      : stream_(std::move(socket)),
        app_(exchange->app()),
        exchange_(std::move(exchange)),
        session_(std::move(session)),
        peers_(peers) {}

  void accept() {
    const RequestHead& head = exchange_->head();
    boost::beast::http::request<boost::beast::http::empty_body> request(boost::beast::http::verb::get, "/", 11);
    for (const auto& [name, value] : head.headers) request.insert(name, value);
    const auto offered = split_list(head.header("sec-websocket-protocol").value_or(""), ',');
    const std::string protocol(exchange_->dialect().websocket_protocol);
    const bool is_offered = std::ranges::count(offered, protocol) > 0;
    stream_.set_option(
        ws::stream_base::decorator([is_offered, protocol, id = exchange_->id()](ws::response_type& response) {
          response.set("Server", "quire");
          response.set("x-request-id", id);
          if (is_offered) response.set("Sec-WebSocket-Protocol", protocol);
        }));
    stream_.set_option(ws::stream_base::timeout{std::chrono::seconds(5), app_.options.idle_timeout, true});
    stream_.read_message_max(0);  // no limit: the session sets one, without closing the socket
    stream_.auto_fragment(false);
    stream_.async_accept(request, [self = shared_from_this()](Status failure) {
      if (failure) return self->finish();
      self->open();
    });
  }

  void tick(SteadyClock::time_point now) override {
    if (now >= write_deadline_) disconnect();
    if (app_.phase == Phase::draining && outbox_ && session_ && !in_message_ && !session_->busy()) {
      close(ws::close_code::going_away);
    }
  }

  void abort(const Error& error) override {
    if (outbox_) outbox_->send(exchange_->dialect().error_event(error));
    close(ws::close_code::going_away);
  }

  void disconnect() override {
    Status ignored;
    stream_.next_layer().close(ignored);
  }

  bool busy() const override { return true; }

 private:
  void open() {
    outbox_ = std::make_shared<Outbox>(app_.ledger, [weak = weak_from_this(), io = stream_.get_executor()] {
      asio::post(io, [weak] {
        if (const auto self = weak.lock()) self->write_next();
      });
    });
    if (!survives([&] { session_->on_open(outbox_); })) close(ws::close_code::internal_error);
    read_next();
  }

  void read_next() {
    stream_.async_read_some(incoming_, kMessagePieceBytes, [self = shared_from_this()](Status failure, std::size_t) {
      if (failure) return self->finish();
      self->take_piece();
    });
  }

  void take_piece() {
    dropping_ = dropping_ || !session_->make_room(incoming_.size());
    if (dropping_) incoming_ = boost::beast::flat_buffer();
    if (!stream_.is_message_done()) return read_next();
    dropping_ = false;
    deliver();
  }

  void deliver() {
    std::string text(static_cast<const char*>(incoming_.data().data()), incoming_.size());
    incoming_.clear();
    incoming_.shrink_to_fit();
    if (!stream_.got_text()) close(ws::close_code::unknown_data);
    if (close_code_) return read_next();
    in_message_ = true;
    // The job does not own the socket, which must die on the I/O thread. It does keep that thread running.
    const asio::any_io_executor io = asio::prefer(stream_.get_executor(), asio::execution::outstanding_work.tracked);
    app_.service->post([weak = weak_from_this(), session = session_, text = std::move(text), io]() mutable {
      const bool handled = survives([&] { session->on_message(std::move(text)); });
      asio::post(io, [weak, handled] {
        const auto self = weak.lock();
        if (!self) return;
        self->in_message_ = false;
        if (!handled) self->close(ws::close_code::internal_error);
        self->read_next();
      });
    });
  }

  void write_next() {
    if (outbox_->overflowed()) return disconnect();
    if (writing_ || !session_) return;
    Outbox::Next next = outbox_->take();
    if (!next.message && !next.close) return;
    writing_ = true;
    write_deadline_ = SteadyClock::now() + app_.options.idle_timeout;
    if (!next.message) {
      // The pending read ends when the peer answers, and that finishes the connection.
      stream_.async_close(close_code_.value_or(ws::close_code::normal), [self = shared_from_this()](Status) {});
      return;
    }
    outgoing_ = std::move(*next.message);
    stream_.async_write(asio::buffer(outgoing_), [self = shared_from_this()](Status failure, std::size_t) {
      std::string().swap(self->outgoing_);
      self->writing_ = false;
      self->write_deadline_ = SteadyClock::time_point::max();
      if (failure) return self->disconnect();
      self->write_next();
    });
  }

  void close(ws::close_code code) {
    if (!outbox_) return disconnect();
    if (close_code_) return;
    close_code_ = code;
    outbox_->close();
  }

  void finish() {
    disconnect();
    if (outbox_) {
      outbox_->detach();
      survives([&] { session_->on_close(); });
    }
    session_.reset();
    std::exchange(exchange_, nullptr)->detach();
    peers_.erase(shared_from_this());
  }

  static bool survives(const std::function<void()>& call) {
    try {
      call();
      return true;
    } catch (const std::exception& error) {
      spdlog::error("a WebSocket session failed: {}", error.what());
      return false;
    }
  }

  ws::stream<Socket, /*deflateSupported=*/false> stream_;
  App& app_;
  std::shared_ptr<HttpExchange> exchange_;
  std::shared_ptr<WebSocketSession> session_;
  Peers& peers_;
  std::shared_ptr<Outbox> outbox_;  // set once the handshake is done
  boost::beast::flat_buffer incoming_;
  std::string outgoing_;
  std::optional<ws::close_code> close_code_;
  SteadyClock::time_point write_deadline_ = SteadyClock::time_point::max();
  bool dropping_ = false;  // the rest of a message that the session refused
  bool writing_ = false;
  bool in_message_ = false;
};

}  // namespace

void serve_websocket(Socket socket, std::shared_ptr<HttpExchange> exchange, std::shared_ptr<WebSocketSession> session,
                     Peers& peers) {
  const auto connection =
      std::make_shared<WebSocketConnection>(std::move(socket), std::move(exchange), std::move(session), peers);
  peers.insert(connection);
  connection->accept();
}

}  // namespace quire::server
