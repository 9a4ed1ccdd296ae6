#include "server/wyoming/connection.h"

#include <spdlog/spdlog.h>

#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>

#include "server/limits.h"
#include "server/wyoming/session.h"

namespace quire::server {
namespace wyoming {
namespace {

constexpr std::chrono::seconds kTimeToStart(1);
constexpr std::chrono::seconds kProbeInterval(1);

// Moves bytes between a socket and its session, on the I/O thread.
class WyomingConnection final : public Peer, public std::enable_shared_from_this<WyomingConnection> {
  using Status = boost::system::error_code;

 public:
  WyomingConnection(Socket socket, App& app, Peers& peers) : socket_(std::move(socket)), app_(app), peers_(peers) {}

  void open() {
    link_ = std::make_shared<SessionLink>(app_.ledger, [weak = weak_from_this(), io = socket_.get_executor()] {
      asio::post(io, [weak] {
        if (const auto self = weak.lock()) self->move_bytes();
      });
    });
    session_ = WyomingSession::open(app_, link_);
    move_bytes();
  }

  void tick(SteadyClock::time_point now) override {
    if (!socket_.is_open()) return;
    if (now >= deadline_) return disconnect();
    // A client that has stopped sending may be waiting or gone, and only a write tells which.
    if (now >= probe_at_ && outgoing_.empty() && !link_->has_unsent() && link_->state().has_request) {
      probe_at_ = now + kProbeInterval;
      write(event_bytes({"ping"}));
    }
    session_->look_again();
  }

  void abort(const Error& error) override { session_->abort(error); }

  void disconnect() override {
    if (!socket_.is_open()) return;
    Status ignored;
    socket_.close(ignored);
    link_->detach();
    session_->look_again();
    // Later, since the listener may be going through its peers.
    asio::post(socket_.get_executor(), [self = shared_from_this()] { self->peers_.erase(self); });
  }

  // A session reports a request only after the step that began it, and may have answered the client by then.
  bool busy() const override {
    const SessionState state = link_->state();
    const bool is_taking_input = !state.has_ended && pieces_read_ >= state.pieces_wanted;
    return state.has_request || is_taking_input || link_->has_unsent() || !outgoing_.empty();
  }

  SteadyClock::time_point idle_since() const override {
    const SessionState state = link_->state();
    if (pieces_read_ == 0) return opened_at_ + kTimeToStart;
    const bool is_idle = state.idle_since && pieces_read_ < state.pieces_wanted && !busy();
    return is_idle ? *state.idle_since : SteadyClock::time_point::max();
  }

 private:
  void move_bytes() try {
    if (!socket_.is_open()) return;
    // Read first: a session that has ended has sent everything before it said so.
    const SessionState state = link_->state();
    if (state.has_ended || pieces_read_ < state.pieces_wanted) read();
    if (!outgoing_.empty()) return;
    if (std::string piece = link_->take_piece(); !piece.empty()) return write(std::move(piece));
    if (state.has_ended) linger();
  } catch (const Error& spool_failure) {
    spdlog::error("a connection failed: {}", spool_failure.what());
    disconnect();
  }

  void read() {
    if (reading_ || input_has_ended_) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(incoming_), [self = shared_from_this()](Status failure, std::size_t count) {
      self->reading_ = false;
      self->take_input(failure, count);
    });
  }

  void take_input(Status failure, std::size_t count) {
    if (failure == asio::error::eof) {
      input_has_ended_ = true;
      probe_at_ = SteadyClock::now() + kProbeInterval;
      session_->end_input();
    } else if (failure) {
      return disconnect();
    } else if (!link_->state().has_ended) {
      ++pieces_read_;
      session_->take_input(std::string(incoming_.data(), count));
    }
    move_bytes();
  }

  void write(std::string bytes) {
    outgoing_ = std::move(bytes);
    deadline_ = SteadyClock::now() + app_.options.idle_timeout;
    asio::async_write(socket_, asio::buffer(outgoing_), [self = shared_from_this()](Status failure, std::size_t) {
      self->outgoing_.clear();
      self->deadline_ = SteadyClock::time_point::max();
      if (failure) return self->disconnect();
      self->move_bytes();
      if (!self->link_->has_unsent()) self->session_->look_again();
    });
  }

  // Closing with unread input would reset the connection, and the client could lose the event that says why.
  void linger() {
    if (input_has_ended_) return disconnect();
    if (std::exchange(lingering_, true)) return;
    Status ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    deadline_ = SteadyClock::now() + kLingerTime;
  }

  Socket socket_;
  App& app_;
  Peers& peers_;
  std::shared_ptr<SessionLink> link_;
  std::shared_ptr<WyomingSession> session_;
  std::array<char, kPieceBytes> incoming_;
  std::string outgoing_;  // empty unless it is being written
  std::uint64_t pieces_read_ = 0;
  const SteadyClock::time_point opened_at_ = SteadyClock::now();
  SteadyClock::time_point deadline_ = SteadyClock::time_point::max();  // of a write, or of lingering
  SteadyClock::time_point probe_at_ = SteadyClock::time_point::max();
  bool reading_ = false;
  bool input_has_ended_ = false;
  bool lingering_ = false;
};

}  // namespace
}  // namespace wyoming

void serve_wyoming(Socket socket, App& app, Peers& peers) {
  const auto connection = std::make_shared<wyoming::WyomingConnection>(std::move(socket), app, peers);
  peers.insert(connection);
  connection->open();
}

std::string wyoming_refusal(App& app, const Error& error) {
  wyoming::RequestLog(app, "-").end(error);
  return wyoming::event_bytes(wyoming::error_event(error));
}

}  // namespace quire::server
