#include "server/server.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/log.h"
#include "base/temporary_folder.h"
#include "runtime/service.h"
#include "server/http/local_paths.h"
#include "server/http/peer.h"
#include "server/limits.h"
#include "server/refused_connections.h"
#include "server/wyoming/connection.h"
#include "tasks/tts/tts_engine.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace quire::server {
namespace {

using Tcp = asio::ip::tcp;

// Raises the soft limit, and returns how many connections it allows. Each may also hold two files on disk, and as many
// refused connections may linger.
int connections_for_descriptors() {
  constexpr rlim_t kMostDescriptors = 1 << 20;
  constexpr rlim_t kPerConnection = 4;
  constexpr rlim_t kOtherUses = 128;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, kMostDescriptors));
  setrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t descriptors = std::clamp(limit.rlim_cur, kOtherUses + kPerConnection, kMostDescriptors);
  return static_cast<int>((descriptors - kOtherUses) / kPerConnection);
}

// `nohup` starts a program with SIGHUP ignored.
bool should_end_with_terminal() {
  struct sigaction inherited {};
  sigaction(SIGHUP, nullptr, &inherited);
  return inherited.sa_handler != SIG_IGN && isatty(STDERR_FILENO) != 0;
}

// `option` is the one that gave the host.
Tcp::endpoint resolve_listener(asio::io_context& io, std::string_view option, const std::string& host, int port) {
  boost::system::error_code failure;
  const auto found = Tcp::resolver(io).resolve(host, std::to_string(port),
                                               Tcp::resolver::passive | Tcp::resolver::numeric_service, failure);
  if (failure) fail(Fault::usage, "{} '{}' is not an address: {}", option, host, failure.message());
  // Clients of "localhost" try both families, but many are given 127.0.0.1.
  for (const auto& entry : found) {
    if (entry.endpoint().address().is_v4()) return entry.endpoint();
  }
  return found.begin()->endpoint();
}

std::string http_refusal(App& app, const Error& error) {
  HttpExchange refusal(app, {}, {.keep_alive = false}, {});
  refusal.fail(error);
  std::string reply = refusal.take_output().bytes;
  refusal.detach();
  app.metrics.count_request(std::nullopt, Outcome::failed);
  return reply;
}

// One port, and the protocol that is spoken on it.
struct ListeningPort {
  Tcp::acceptor acceptor;
  void (*serve)(Socket, App&, Peers&);
  std::string (*refusal)(App&, const Error&);
  std::string url;
  bool accepting = false;

  void open(std::string_view scheme, const Tcp::endpoint& endpoint) {
    const std::string address = endpoint.address().to_string();
    try {
      acceptor = Tcp::acceptor(acceptor.get_executor(), endpoint);
    } catch (const boost::system::system_error& error) {
      fail(Fault::unavailable, "cannot listen on {} port {}: {}", address, endpoint.port(), error.code().message());
    }
    url = fmt::format("{}://{}:{}", scheme, endpoint.address().is_v6() ? "[" + address + "]" : address,
                      acceptor.local_endpoint().port());
    // Nothing else tells which port 0 became.
    if (endpoint.port() == 0 || is_logged(LogLevel::info)) write_log_line(LogLevel::info, "listening on " + url);
  }
};

}  // namespace

class Server::Listener {
  using Status = boost::system::error_code;

 public:
  Listener(App& app, int possible_connections)
      : app_(app),
        max_connections_(std::min(app.options.max_connections, possible_connections)),
        refused_(std::min(kMaxRefusedConnections, possible_connections)) {
    for (const int number : {SIGHUP, SIGUSR1, SIGUSR2}) signals_.add(number);
    listen();
    await_signal();
    tick();
    thread_ = std::thread([this] { io_.run(); });
  }

  ~Listener() {
    if (!thread_.joinable()) return;
    asio::post(io_, [this] { stop(); });
    thread_.join();
  }

  void serve(std::unique_ptr<runtime::Service> service) {
    asio::post(io_, [this, &loaded = *service] { start_serving(loaded); });
    thread_.join();
    app_.tts->stop();
    service->engine().stop();
    service.reset();
  }

 private:
  void listen() {
    const ServerOptions& options = app_.options;
    const Tcp::endpoint endpoint = resolve_listener(io_, "--host", options.host, options.port);
    app_.on_loopback = endpoint.address().is_loopback();
    if (!app_.on_loopback && options.api_keys.empty() && !options.allow_unauthenticated) {
      fail(Fault::usage, "--host {} is open to other machines: give --api-key, or --allow-unauthenticated",
           options.host);
    }
    const std::optional<Tcp::endpoint> wyoming = wyoming_endpoint();
    http_.open("http", endpoint);
    if (!wyoming) return;
    wyoming_.open("tcp", *wyoming);
    if (!options.api_keys.empty()) spdlog::warn("Wyoming has no keys, so --api-key does not guard {}", wyoming_.url);
  }

  std::optional<Tcp::endpoint> wyoming_endpoint() {
    const ServerOptions& options = app_.options;
    if (!options.wyoming_port) {
      if (options.wyoming_host) fail(Fault::usage, "--wyoming-host needs --wyoming-port");
      return std::nullopt;
    }
    const std::string_view option = options.wyoming_host ? "--wyoming-host" : "--host";
    const std::string host = options.wyoming_host.value_or(options.host);
    const Tcp::endpoint endpoint = resolve_listener(io_, option, host, *options.wyoming_port);
    if (!endpoint.address().is_loopback() && !options.allow_unauthenticated) {
      fail(Fault::usage,
           "{} {} opens --wyoming-port to other machines, and Wyoming has no keys: give --allow-unauthenticated, or "
           "--wyoming-host 127.0.0.1",
           option, host);
    }
    return endpoint;
  }

  void start_serving(runtime::Service& service) {
    app_.ledger = service.ledger();
    connections_lease_.emplace(app_.ledger, Account::clients);
    const Bytes affordable = app_.ledger->largest_lease(Account::clients) / kConnectionBytes;
    max_connections_ = static_cast<int>(std::min<Bytes>(max_connections_, affordable));
    if (const Bytes largest = app_.ledger->largest_lease(Account::spools); largest < app_.options.max_upload) {
      spdlog::info("the temporary folder has room for uploads of up to {}", format_bytes(largest));
    }
    hide_folder(temporary_folder(), "the temporary folder");
    service.observe_loads([&metrics = app_.metrics](const runtime::ServedModel& model) {
      hide_folder(model.path, model.name);
      metrics.count_load(model.index, model.name);
    });
    app_.metrics.attach(service);
    app_.service = &service;
    app_.phase = Phase::serving;
    spdlog::info("ready on {}, for up to {} connections", http_.url, max_connections_);
    accept_on_all_ports();
  }

  // Wyoming has nothing to say while the models load, so its clients wait in the kernel's queue until then.
  void accept_on_all_ports() {
    accept_next(http_);
    if (app_.phase != Phase::loading) accept_next(wyoming_);
  }

  void accept_next(ListeningPort& port) {
    if (!port.acceptor.is_open() || std::exchange(port.accepting, true)) return;
    port.acceptor.async_accept([this, &port](Status failure, Socket socket) {
      port.accepting = false;
      if (!port.acceptor.is_open()) return;
      // Out of descriptors, most likely. The next tick tries again.
      if (failure) return spdlog::warn("cannot accept a connection: {}", failure.message());
      socket.set_option(Tcp::no_delay(true), failure);
      if (make_room_for_a_connection() || close_longest_idle()) {
        port.serve(std::move(socket), app_, peers_);
      } else {
        turn_away(std::move(socket), port);
      }
      count_connections();
      accept_next(port);
    });
  }

  bool make_room_for_a_connection() {
    if (std::ssize(peers_) >= max_connections_) return false;
    return !connections_lease_ || connections_lease_->try_resize((peers_.size() + 1) * kConnectionBytes);
  }

  void count_connections() {
    app_.connections = static_cast<int>(peers_.size());
    if (connections_lease_) connections_lease_->record(peers_.size() * kConnectionBytes);
  }

  bool close_longest_idle() {
    const auto peer = std::ranges::min_element(peers_, {}, &Peer::idle_since);
    if (peer == peers_.end() || (*peer)->idle_since() > SteadyClock::now()) return false;
    (*peer)->disconnect();
    peers_.erase(peer);
    return true;
  }

  void turn_away(Socket socket, const ListeningPort& port) {
    const std::string cause = fmt::format("the server has its limit of {} connections", peers_.size());
    const std::string reply = port.refusal(app_, Error(Fault::unavailable, cause, {}, "too_many_connections"));
    refused_.refuse(std::move(socket), reply);
  }

  void await_signal() {
    signals_.async_wait([this](Status failure, int number) {
      if (failure) return;
      const std::string name = fmt::format("SIG{}", sigabbrev_np(number));
      if (number == SIGTERM || number == SIGINT) {
        shut_down(name);
      } else if (number == SIGHUP && ends_with_terminal_ && isatty(STDERR_FILENO) == 0) {
        // Both the kernel and the shell may send it, and the second must not cut the requests short.
        if (app_.phase <= Phase::serving) shut_down("the terminal has closed");
      } else {
        spdlog::warn("{} changes nothing: options are read only at the start, and SIGTERM stops the server", name);
      }
      if (http_.acceptor.is_open()) await_signal();
    });
  }

  // A second call ends the wait for running requests.
  void shut_down(std::string_view cause) {
    // Nothing is served yet, and a download resumes where it was cut.
    if (app_.phase == Phase::loading) {
      spdlog::info("shutting down ({}) before the models are loaded", cause);
      finish_log();
      std::_Exit(EXIT_SUCCESS);
    }
    const auto now = SteadyClock::now();
    if (app_.phase == Phase::serving) {
      spdlog::info("shutting down: running requests have {} s to finish ({})", app_.options.shutdown_grace.count(),
                   cause);
      app_.phase = Phase::leaving;
      drain_at_ = now + app_.options.shutdown_delay;
      abort_at_ = drain_at_ + app_.options.shutdown_grace;
    } else {
      abort_at_ = std::min(abort_at_, now);
      drain_at_ = abort_at_;
    }
    tick();
  }

  void tick() {
    const auto now = SteadyClock::now();
    for (const auto& peer : peers_) peer->tick(now);
    refused_.tick(now);
    count_connections();
    if (now >= drain_at_ && drain(now)) return stop();
    accept_on_all_ports();
    constexpr std::chrono::milliseconds kServingTick{1000};
    constexpr std::chrono::milliseconds kStoppingTick{20};
    ticker_.expires_after(app_.phase > Phase::serving ? kStoppingTick : kServingTick);
    ticker_.async_wait([this](Status cancelled) {
      if (!cancelled && http_.acceptor.is_open()) tick();
    });
  }

  // True when there is nothing left to wait for.
  bool drain(SteadyClock::time_point now) {
    constexpr std::chrono::seconds kTimeToSendErrors(2);
    app_.phase = Phase::draining;
    if (now >= abort_at_ && !std::exchange(aborted_, true)) {
      const Error error(Fault::unavailable, "the server shut down before the reply was whole", {}, "shutting_down");
      for (const auto& peer : peers_) peer->abort(error);
    }
    return now - kTimeToSendErrors >= abort_at_ || std::ranges::none_of(peers_, &Peer::busy);
  }

  // The thread runs on until each connection has wound itself up.
  void stop() {
    Status ignored;
    http_.acceptor.close(ignored);
    wyoming_.acceptor.close(ignored);
    signals_.cancel(ignored);
    ticker_.cancel();
    for (const auto& peer : peers_) peer->disconnect();
    refused_.close_all();
  }

  App& app_;
  int max_connections_;
  std::optional<Lease> connections_lease_;                      // once the models are loaded
  const bool ends_with_terminal_ = should_end_with_terminal();  // before `signals_` replaces what was inherited
  asio::io_context io_{1};
  ListeningPort http_{Tcp::acceptor(io_), serve_http, http_refusal};
  ListeningPort wyoming_{Tcp::acceptor(io_), serve_wyoming, wyoming_refusal};
  asio::signal_set signals_{io_, SIGTERM, SIGINT};
  asio::steady_timer ticker_{io_};
  Peers peers_;
  RefusedConnections refused_;
  SteadyClock::time_point drain_at_ = SteadyClock::time_point::max();
  SteadyClock::time_point abort_at_ = SteadyClock::time_point::max();
  bool aborted_ = false;
  std::thread thread_;
};

Server::Server(App& app) : listener_(std::make_unique<Listener>(app, connections_for_descriptors())) {}
Server::~Server() = default;

void Server::serve(std::unique_ptr<runtime::Service> service) { listener_->serve(std::move(service)); }

}  // namespace quire::server
