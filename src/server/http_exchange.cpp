#include "server/http_exchange.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "server/access.h"
#include "tasks/service.h"

namespace quire::server {
namespace {

// Unwinds a handler whose memory is not free yet. It is no std::exception, so that no route catches it.
struct ShareNotFree {};

// A body's text, the parser's two buffers, the strings, the rendered prompt and its tokens.
constexpr Bytes kBytesPerJsonByte = 12;
// What merging takes beyond that, should the text be one word. A longer word is merged in parts.
constexpr Bytes kBytesPerWordByte = 20;
constexpr Bytes kLongestWord = kMiB;

// Above this, tokenizing a body can keep a worker for long.
constexpr Bytes kLongJsonBytes = 64 * kKiB;

// nginx's status for a client that left first. It reaches only the log.
constexpr int kClientLeft = 499;

// A gateway's id is kept, so that its log and ours can be joined.
std::string request_id_for(const RequestHead& head) {
  const std::string_view given = head.header("x-request-id").value_or("");
  const bool harmless = std::ranges::all_of(
      given, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '-' || letter == '_'; });
  return harmless && !given.empty() && given.size() <= 64 ? std::string(given) : random_id("req_");
}

}  // namespace

HttpExchange::HttpExchange(App& app, RequestHead head, Framing framing, std::function<void()> wake)
    : app_(app),
      head_(std::move(head)),
      id_(request_id_for(head_)),
      route_(find_route(head_)),
      reply_(framing, app.spool_loans),
      wake_(std::move(wake)) {
  reply_.add_header("x-request-id", id_);
  for (const auto& [name, value] : cors_headers(head_, app.options)) reply_.add_header(name, value);
  record_.id = id_;
  if (route_ != nullptr) {
    record_.method = is_preflight(head_) ? "OPTIONS" : route_->method;
    record_.route = route_->path;
    record_.routine = route_->access == Access::open || is_preflight(head_);
  }
}

HttpExchange::~HttpExchange() {
  if (held_bytes_ > 0) app_.allowance.give_back(held_bytes_);
}

void HttpExchange::check_route() {
  if (route_ == nullptr) {
    const std::string methods = allowed_methods(head_);
    if (methods.empty()) {
      const char* hint = head_.path.starts_with("/v1/") ? "" : "; the base URL for OpenAI clients ends in /v1";
      throw HttpError(404, fmt::format("there is no route {}{}", head_.path, hint), "unknown_url");
    }
    add_header("Allow", methods);
    throw HttpError(405, fmt::format("{} takes {}, not {}", head_.path, methods, head_.method), "method_not_allowed");
  }
  check_access(head_, route_->access, app_.options, app_.on_loopback);
  if (route_->access == Access::open || is_preflight(head_)) return;
  const Phase phase = app_.phase;
  if (phase == Phase::loading) throw Error(Fault::unavailable, "the models are still loading", {}, "loading");
  if (phase == Phase::draining) throw Error(Fault::unavailable, "the server is shutting down", {}, "shutting_down");
}

bool HttpExchange::admit(std::optional<Bytes> content_length) {
  try {
    check_route();
    if (is_preflight(head_)) {
      reply({}, {}, 204);
      return false;
    }
    body_ = std::make_unique<BodyIntake>(route_->body, head_, content_length, app_);
    // A full queue refuses before the body is sent, but the place is let go, so that a stalled upload holds none.
    if (route_->queue == Queue::yes) service().engine().open_request();
    return true;
  } catch (const Error& error) {
    fail(error);
    return false;
  }
}

BodyIntake& HttpExchange::body() {
  if (!body_) quire::fail(Fault::internal, "the body was asked for after its handler returned");
  return *body_;
}

void HttpExchange::feed(std::string_view body_bytes) { body().feed(body_bytes); }

void HttpExchange::dispatch() {
  if (route_->queue == Queue::yes) ticket_ = service().engine().open_request();
  if (route_->access == Access::open) {
    run_handler();
  } else {
    post_handler();
  }
}

void HttpExchange::post_handler() {
  const bool is_long = route_->body == Body::json && body().size() > kLongJsonBytes;
  service().post([self = shared_from_this()] { self->run_handler(); }, is_long);
}

void HttpExchange::run_handler() {
  {
    const std::scoped_lock lock(mutex_);
    if (abandoned_) return;
    in_handler_ = true;
  }
  wanted_bytes_ = 0;
  bool must_wait = false;
  try {
    route_->handler(shared_from_this());
  } catch (const ShareNotFree&) {
    must_wait = true;
  } catch (const Error& error) {
    fail(error);
  } catch (const std::exception& error) {
    fail(as_error(error));
  }
  if (!must_wait) body_.reset();

  std::unique_lock lock(mutex_);
  in_handler_ = false;
  const Bytes kept = must_wait || released_ ? 0 : std::min(wanted_bytes_, held_bytes_);
  const Bytes spare = std::exchange(held_bytes_, kept) - kept;
  lock.unlock();
  if (spare > 0) app_.allowance.give_back(spare);
  if (!must_wait) return;
  app_.allowance.wait_for(this, wanted_bytes_, [self = shared_from_this(), bytes = wanted_bytes_] {
    {
      const std::scoped_lock granted(self->mutex_);
      self->held_bytes_ = bytes;
    }
    self->post_handler();
  });
  // The client may have left before there was a wait to stop.
  on_abandoned([&allowance = app_.allowance, owner = this] { allowance.stop_waiting(owner); });
}

void HttpExchange::reserve(Bytes bytes) {
  wanted_bytes_ += bytes;
  if (const Bytes total = app_.allowance.total(); wanted_bytes_ > total) {
    quire::fail(Fault::too_large,
                "this request needs {} of memory beside its KV cache, and all requests together have {}: send less, "
                "ask for fewer tokens or choices, or raise --memory-limit",
                format_bytes(wanted_bytes_), format_bytes(total));
  }
  const std::scoped_lock lock(mutex_);
  if (wanted_bytes_ <= held_bytes_) return;
  if (!app_.allowance.try_take(wanted_bytes_ - held_bytes_)) throw ShareNotFree{};
  held_bytes_ = wanted_bytes_;
}

Json HttpExchange::json() {
  reserve(kBytesPerJsonByte * body().size() + kBytesPerWordByte * std::min(body().size(), kLongestWord));
  const std::string text = body().text();
  reserve(measure_json(text));
  return parse_request_json(text);
}

std::shared_ptr<batch::Request> HttpExchange::ticket() const {
  const std::scoped_lock lock(mutex_);
  return ticket_;
}

void HttpExchange::wake_locked() {
  if (std::exchange(connection_waits_, false) && wake_) wake_();
}

void HttpExchange::change_reply(const std::function<void()>& change) {
  try {
    const std::scoped_lock lock(mutex_);
    if (reply_.ended() || abandoned_) return;
    change();
    if (reply_.has_output()) wake_locked();
  } catch (const Error& no_disk) {
    abort(no_disk);
  }
}

void HttpExchange::add_header(std::string name, std::string value) {
  change_reply([&] { reply_.add_header(name, value); });
}

void HttpExchange::close_afterwards() {
  const std::scoped_lock lock(mutex_);
  reply_.close_afterwards();
}

void HttpExchange::reply(std::string_view content_type, std::string_view body, int status) {
  change_reply([&] { reply_.begin(status, content_type, Delivery::whole); });
  write(body);
  end();
}

void HttpExchange::begin(std::string_view content_type, Delivery delivery) {
  change_reply([&] { reply_.begin(200, content_type, delivery); });
}

void HttpExchange::write(std::string_view bytes) {
  change_reply([&] { reply_.write(bytes); });
}

void HttpExchange::end() {
  release();
  change_reply([&] { reply_.end(); });
}

void HttpExchange::fail(const Error& error) {
  if (const auto request = ticket()) request->cancel();
  release();
  end_with(error);
}

void HttpExchange::end_with(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (reply_.ended() || abandoned_) return;
  reply_.fail(error);
  const int status = status_of(error);
  record_.outcome = status >= 500 ? Outcome::failed : status == 429 ? Outcome::busy : Outcome::refused;
  record_.error = status == 500 ? error.what() : error.code();
  wake_locked();
}

void HttpExchange::abort(const Error& error) {
  if (ended()) return;
  end_with(error);
  abandon();
}

void HttpExchange::release() {
  std::unique_lock lock(mutex_);
  released_ = true;
  const auto request = std::move(ticket_);
  const Bytes spare = in_handler_ ? 0 : std::exchange(held_bytes_, 0);
  lock.unlock();
  if (spare > 0) app_.allowance.give_back(spare);
  if (!request) return;
  const auto queued = request->queue_time();
  const std::scoped_lock relock(mutex_);
  record_.queue = queued;
}

void HttpExchange::abandon() {
  std::unique_lock lock(mutex_);
  abandoned_ = true;
  const auto request = ticket_;
  const auto callbacks = std::exchange(on_abandoned_, {});
  lock.unlock();
  if (request) request->cancel();
  for (const auto& callback : callbacks) callback();
}

bool HttpExchange::ended() const {
  const std::scoped_lock lock(mutex_);
  return reply_.ended();
}

void HttpExchange::upgrade(std::shared_ptr<WebSocketSession> session, WebSocketLimits limits) {
  if (lower_case(head_.header("upgrade").value_or("")) != "websocket") {
    add_header("Upgrade", "websocket");
    return fail(HttpError(426, "this route takes only a WebSocket connection"));
  }
  change_reply([&] {
    upgrade_ = {std::move(session), limits};
    reply_.begin(101, {}, Delivery::whole);
    reply_.end();
  });
}

void HttpExchange::when_drained(std::function<void()> then) {
  change_reply([&] {
    on_drained_.push_back(std::move(then));
    wake_locked();
  });
}

void HttpExchange::on_abandoned(std::function<void()> then) {
  std::unique_lock lock(mutex_);
  if (abandoned_) {
    lock.unlock();
    then();
  } else if (!reply_.ended()) {
    on_abandoned_.push_back(std::move(then));
  }
}

HttpExchange::Output HttpExchange::take_output() {
  std::unique_lock lock(mutex_);
  if (upgrade_) return {.upgrade = std::exchange(upgrade_, std::nullopt)};
  if (reply_.has_output()) {
    if (app_.phase > Phase::serving) reply_.close_afterwards();
    std::string bytes = reply_.take();
    return {std::move(bytes), reply_.all_taken(), reply_.keeps_connection()};
  }
  connection_waits_ = true;
  const auto callbacks = std::exchange(on_drained_, {});
  lock.unlock();
  for (const auto& callback : callbacks) callback();
  return {};
}

void HttpExchange::detach() {
  std::unique_lock lock(mutex_);
  wake_ = nullptr;
  const bool left_early = !reply_.ended();
  abandoned_ = abandoned_ || left_early;
  RequestRecord record = record_;
  record.status = left_early ? kClientLeft : reply_.status();
  if (left_early) record.outcome = Outcome::cancelled;
  record.total = Clock::now() - arrival_;
  const std::optional<int> model = model_;
  // Callbacks may own this exchange.
  const auto never_drained = std::exchange(on_drained_, {});
  const auto never_abandoned = left_early ? decltype(on_abandoned_)() : std::exchange(on_abandoned_, {});
  const auto never_upgraded = std::exchange(upgrade_, std::nullopt);
  lock.unlock();
  if (left_early) abandon();

  if (route_ != nullptr && route_->access == Access::api && !record.routine && (model || route_->queue == Queue::yes)) {
    app_.metrics.count_request(model, record.outcome);
  }
  if (model && record.queue) app_.metrics.observe(*model, Metrics::Timing::queue, *record.queue);
  if (model && record.status == 200) app_.metrics.observe(*model, Metrics::Timing::request, record.total);
  log_request(record);
}

void HttpExchange::set_model(const tasks::ServedModel& model) {
  const std::scoped_lock lock(mutex_);
  model_ = model.index;
  record_.model = model.name;
}

void HttpExchange::count(const Usage& usage) {
  const std::scoped_lock lock(mutex_);
  record_.usage += usage;
  if (model_) app_.metrics.count(*model_, usage);
}

void HttpExchange::mark_output() {
  const std::scoped_lock lock(mutex_);
  if (record_.first_token) return;
  record_.first_token = Clock::now() - arrival_;
  if (model_) app_.metrics.observe(*model_, Metrics::Timing::first_token, *record_.first_token);
}

}  // namespace quire::server
