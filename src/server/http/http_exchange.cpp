#include "server/http/http_exchange.h"

#include <algorithm>
#include <cctype>

#include "base/ascii.h"
#include "runtime/service.h"
#include "server/http/access.h"
#include "server/http/random_id.h"

namespace quire::server {
namespace {

// Above this, tokenizing a body can keep a worker for long.
constexpr Bytes kLongJsonBytes = 64 * kKiB;

// A gateway's id is kept, so that its log and ours can be joined.
std::string request_id_for(const RequestHead& head) {
  const std::string_view given = head.header("x-request-id").value_or("");
  const bool harmless = std::ranges::all_of(
      given, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '-' || letter == '_'; });
  return harmless && !given.empty() && given.size() <= 64 ? std::string(given) : random_id("req_");
}

RequestHead with_canonical_path(const Router& router, RequestHead head) {
  head.path = router.canonical_path(std::move(head.path));
  return head;
}

}  // namespace

HttpExchange::HttpExchange(App& app, RequestHead head, Framing framing, std::function<void()> wake)
    : app_(app),
      head_(with_canonical_path(app.router, std::move(head))),
      id_(request_id_for(head_)),
      route_(app.router.find(head_)),
      lease_(app.ledger, Account::requests),
      inbox_(std::move(wake)),
      reply_(framing, dialect(), app.ledger) {
  reply_.add_header("x-request-id", id_);
  if (!dialect().id_header.empty()) reply_.add_header(std::string(dialect().id_header), id_);
  for (const auto& [name, value] : cors_headers(head_, app.options)) reply_.add_header(name, value);
  record_.id = id_;
  // A request that is refused before its head is whole has neither method nor path.
  if (head_.method.empty()) return;
  record_.method = head_.method;
  record_.route = route_ != nullptr ? route_->path : std::string_view(head_.path);
  record_.routine = route_ != nullptr && (route_->access == Access::open || is_preflight(head_));
}

void HttpExchange::check_route() {
  if (route_ == nullptr) {
    const std::string methods = app_.router.allowed_methods(head_);
    if (methods.empty()) {
      const char* hint = head_.path.starts_with("/v1/") ? "" : "; the base URL for OpenAI clients ends in /v1";
      throw HttpError(404, fmt::format("there is no route {}{}", head_.path, hint), "unknown_url");
    }
    add_header("Allow", methods);
    throw HttpError(405, fmt::format("{} takes {}, not {}", head_.path, methods, head_.method), "method_not_allowed");
  }
  tenant_ = check_access(head_, route_->access, dialect(), app_.options, app_.on_loopback);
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
    if (route_->queue == Queued::yes) service().engine().open_request();
    return true;
  } catch (const Error& error) {
    fail(error);
    return false;
  }
}

void HttpExchange::feed(std::string_view body_bytes) { body_->feed(body_bytes); }

void HttpExchange::dispatch() {
  if (route_->queue == Queued::yes) engine_request_ = service().engine().open_request(tenant_);
  if (route_->access == Access::open) {
    prepare_and_start();
  } else {
    schedule();
  }
}

void HttpExchange::schedule() {
  const bool is_long = route_->body == Body::json && body_->size() > kLongJsonBytes;
  service().post([self = shared_from_this()] { self->prepare_and_start(); }, is_long);
}

void HttpExchange::prepare_and_start() {
  {
    const std::scoped_lock lock(mutex_);
    if (abandoned_) return;
    waiting_ = false;
    preparing_ = true;
  }
  std::optional<Awaited> awaited;
  guarded([&] { awaited = try_to_start(); });
  if (!awaited) body_.reset();

  std::unique_lock lock(mutex_);
  preparing_ = false;
  waiting_ = awaited.has_value();
  const bool released = released_;
  lock.unlock();
  if (released) {
    lease_.release();
  } else if (awaited) {
    guarded([&] { wait_for(*awaited); });
  }
}

std::optional<HttpExchange::Awaited> HttpExchange::try_to_start() {
  Call call(app_, head_, tenant_, *body_, engine_request(), lease_, take_use(),
            [this](const runtime::ServedModel& model) { set_model(model); });
  Prepared prepared;
  try {
    prepared = route_->prepare(call);
    call.reserve(prepared.cost);
    if (route_->queue == Queued::yes) call.confirm_claim(prepared.cost);
  } catch (const Error&) {
    if (!call.must_wait()) throw;
  }
  if (call.awaits_model()) return Awaited{.use = call.use()};
  if (call.must_wait()) {
    // It keeps its model, so as not to wait for each in turn, unless replies that wait for that model to leave could
    // hold what it needs.
    const bool keeps_model = call.peak() <= app_.ledger->capacity(Account::requests) / 2;
    return Awaited{.use = keeps_model ? call.use() : nullptr, .bytes = call.peak()};
  }
  if (route_->queue == Queued::no) leave_queue();
  lease_.record(prepared.cost);
  // The route's pointers keep the model in use and the connection's do not, so a slow reader holds no model.
  const auto owner =
      std::make_shared<std::pair<ExchangePtr, std::shared_ptr<runtime::ModelUse>>>(shared_from_this(), call.use());
  prepared.start(ExchangePtr(owner, this));
  return std::nullopt;
}

// It holds no memory meanwhile, and counts towards --max-queue.
void HttpExchange::wait_for(const Awaited& awaited) {
  std::shared_ptr<batch::Request> place = engine_request();
  if (!place) place = service().engine().open_request(tenant_);
  place->forget_reach();
  {
    const std::scoped_lock lock(mutex_);
    engine_request_ = std::move(place);
    awaited_use_ = awaited.use;
  }
  if (!awaited.bytes) {
    lease_.release();
    awaited.use->wait([self = shared_from_this()](const std::optional<Error>& failure) {
      if (!failure) return self->schedule();
      self->post([self, error = *failure] { self->fail(error); });
    });
  } else {
    lease_.wait_for(*awaited.bytes, [self = shared_from_this()] { self->schedule(); });
  }
  on_abandoned([this] { stop_waiting(); });
}

std::shared_ptr<runtime::ModelUse> HttpExchange::take_use() {
  const std::scoped_lock lock(mutex_);
  return std::move(awaited_use_);
}

// Once it is abandoned. Work that has started since keeps its lease until it has wound up.
void HttpExchange::stop_waiting() {
  std::unique_lock lock(mutex_);
  const bool waits = waiting_;
  lock.unlock();
  if (waits) release();
}

void HttpExchange::guarded(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    fail(error);
  } catch (const std::exception& error) {
    fail(as_error(error));
  }
}

void HttpExchange::post(std::function<void()> step) {
  inbox_.post([self = shared_from_this(), step = std::move(step)] { self->guarded(step); });
}

std::shared_ptr<batch::Request> HttpExchange::engine_request() const {
  const std::scoped_lock lock(mutex_);
  return engine_request_;
}

void HttpExchange::wake_locked() {
  if (std::exchange(connection_waits_, false)) inbox_.wake();
}

void HttpExchange::change_reply(const std::function<void()>& change) {
  try {
    const std::scoped_lock lock(mutex_);
    if (reply_.ended() || abandoned_) return;
    change();
    if (reply_.has_output()) wake_locked();
  } catch (const Error& no_room) {
    abort(no_room);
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
  if (const auto request = engine_request()) request->cancel();
  release();
  end_with(error);
}

void HttpExchange::end_with(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (reply_.ended() || abandoned_) return;
  reply_.fail(error);
  const std::scoped_lock record_lock(record_mutex_);
  record_.note_failure(error);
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
  const bool lease_is_in_use = preparing_;
  lock.unlock();
  if (!lease_is_in_use) lease_.release();
  take_use();
  leave_queue();
}

void HttpExchange::leave_queue() {
  std::unique_lock lock(mutex_);
  const auto request = std::move(engine_request_);
  lock.unlock();
  if (!request) return;
  const auto queued = request->queue_time();
  const std::scoped_lock record_lock(record_mutex_);
  record_.queue = queued;
}

void HttpExchange::abandon() {
  std::unique_lock lock(mutex_);
  abandoned_ = true;
  const auto request = engine_request_;
  const auto callbacks = std::exchange(on_abandoned_, {});
  lock.unlock();
  if (request) request->cancel();
  for (const auto& callback : callbacks) callback();
}

bool HttpExchange::ended() const {
  const std::scoped_lock lock(mutex_);
  return reply_.ended();
}

void HttpExchange::upgrade(std::shared_ptr<WebSocketSession> session) {
  if (lower_case(head_.header("upgrade").value_or("")) != "websocket") {
    add_header("Upgrade", "websocket");
    return fail(HttpError(426, "this route takes only a WebSocket connection"));
  }
  change_reply([&] {
    upgrade_ = std::move(session);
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
  if (upgrade_) return {.upgrade = std::move(upgrade_)};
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
  inbox_.close();
  std::unique_lock record_lock(record_mutex_);
  RequestRecord record = record_;
  const std::optional<int> model = model_;
  record_lock.unlock();

  std::unique_lock lock(mutex_);
  const bool left_early = !reply_.ended();
  abandoned_ = abandoned_ || left_early;
  record.status = left_early ? kClientLeft : reply_.status();
  if (left_early) record.outcome = Outcome::cancelled;
  record.total = Clock::now() - arrival_;
  reply_.discard();  // here, because the engine's thread may be the last to let go of the exchange
  // Callbacks may own this exchange.
  const auto never_drained = std::exchange(on_drained_, {});
  const auto never_abandoned = left_early ? decltype(on_abandoned_)() : std::exchange(on_abandoned_, {});
  const auto never_upgraded = std::move(upgrade_);
  lock.unlock();
  if (left_early) abandon();

  if (route_ != nullptr && route_->access == Access::api && !record.routine &&
      (model || route_->queue == Queued::yes)) {
    app_.metrics.count_request(model, record.outcome);
  }
  if (model && record.queue) app_.metrics.observe(*model, Metrics::Timing::queue, *record.queue);
  if (model && record.status == 200) app_.metrics.observe(*model, Metrics::Timing::request, record.total);
  log_request(record);
}

void HttpExchange::set_model(const runtime::ServedModel& model) {
  const std::scoped_lock lock(record_mutex_);
  model_ = model.index;
  record_.model = model.name;
}

void HttpExchange::count(const Usage& usage) {
  const std::scoped_lock lock(record_mutex_);
  record_.usage += usage;
  if (model_) app_.metrics.count(*model_, usage);
}

void HttpExchange::mark_output() {
  const std::scoped_lock lock(record_mutex_);
  if (record_.first_token) return;
  record_.first_token = Clock::now() - arrival_;
  if (model_) app_.metrics.observe(*model_, Metrics::Timing::first_token, *record_.first_token);
}

}  // namespace quire::server
