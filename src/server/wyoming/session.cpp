#include "server/wyoming/session.h"

#include <algorithm>
#include <array>

#include "runtime/service.h"
#include "server/http/error_message.h"
#include "server/wyoming/info.h"
#include "server/wyoming/limits.h"

namespace quire::server::wyoming {
namespace {

// Of the input's memory, so much is part of what every connection has.
constexpr Bytes kOwnInputBytes = 3 * kPieceBytes;

std::string_view code_of_fault(Fault fault) {
  switch (fault) {
    case Fault::invalid:
    case Fault::usage:
      return "invalid";
    case Fault::not_found:
      return "not_found";
    case Fault::too_large:
      return "too_large";
    case Fault::busy:
      return "busy";
    case Fault::unavailable:
      return "unavailable";
    case Fault::internal:
      break;
  }
  return "internal";
}

}  // namespace

WyomingEvent error_event(const Error& error) {
  const std::string_view code = error.code().empty() ? code_of_fault(error.fault()) : error.code();
  return {"error", {{"text", public_message(error)}, {"code", code}}};
}

std::shared_ptr<WyomingSession> WyomingSession::open(App& app, std::shared_ptr<SessionLink> link) {
  auto session = std::make_shared<WyomingSession>(app, std::move(link));
  session->context_.post = [weak = session->weak_from_this()](std::function<void()> step) {
    if (const auto self = weak.lock()) self->post(std::move(step));
  };
  return session;
}

WyomingSession::WyomingSession(App& app, std::shared_ptr<SessionLink> link)
    : context_{.app = app, .link = std::move(link)},
      strand_(app.service->workers()),
      input_lease_(app.ledger, Account::clients),
      reader_([this](Bytes bytes) {
        context_.hold(input_lease_, bytes - std::min(bytes, kOwnInputBytes), "an event so large");
      }) {}

void WyomingSession::take_input(std::string piece) {
  post([this, piece = std::move(piece)] {
    ++pieces_taken_;
    reader_.feed(piece);
  });
}

void WyomingSession::end_input() {
  post([this] { input_has_ended_ = true; });
}

void WyomingSession::look_again() {
  post([] {});
}

void WyomingSession::abort(const Error& error) {
  post([this, error] { end(recognition_ || synthesis_ ? std::optional(error) : std::nullopt); });
}

void WyomingSession::post(std::function<void()> step) {
  strand_.post([self = shared_from_this(), step = std::move(step)] { self->run(step); });
}

void WyomingSession::run(const std::function<void()>& step) {
  if (has_ended_) return;
  if (context_.link->is_detached()) return end(std::nullopt);
  try {
    step();
    if (!has_ended_) advance();
  } catch (const Error& error) {
    end(error);
  } catch (const std::exception& exception) {
    end(as_error(exception));
  }
  report();
}

void WyomingSession::advance() {
  if (is_servers_turn_) clients_turn_since_ = Clock::now();
  while (read_on()) clients_turn_since_ = Clock::now();
  const bool input_waits = awaits_answer() || next_event_.has_value();
  if (input_has_ended_ && !input_waits) {
    // It has most likely gone, so its request counts as cancelled. One that is still listening is told.
    if (recognition_ || synthesis_ || !reader_.is_between_events()) {
      context_.link->send_last(event_bytes(error_event({Fault::invalid, "the input ended within a request"})));
    }
    return end(std::nullopt);
  }
  is_servers_turn_ = input_waits || (synthesis_ && synthesis_->is_speaking()) || context_.link->has_unsent();
  if (!is_servers_turn_) check_patience();
}

// True if an event, or its payload, was read to its end.
bool WyomingSession::read_on() {
  if (recognition_ && recognition_->log().has_ended()) recognition_.reset();
  if (synthesis_ && synthesis_->log().has_ended()) synthesis_.reset();
  if (!recognition_ && !synthesis_) without_request_at_ = Clock::now();
  if (awaits_answer()) return false;
  if (!next_event_ && reader_.is_in_payload()) {
    const std::string piece = reader_.take_payload();
    if (handler_ != nullptr && handler_->handle == &WyomingSession::add_audio) recognition_->add(piece);
    return !reader_.is_in_payload();
  }
  handler_ = nullptr;
  if (!next_event_) next_event_ = reader_.next();
  if (!next_event_) return false;
  // The protocol has servers drop the events that they do not know.
  handler_ = handler_of(next_event_->type);
  // So a client that does not read has only one answer waiting. It may still send all of a request before it reads.
  if (handler_ != nullptr && !continues_a_request(*handler_) && context_.link->has_unsent()) return false;
  const WyomingEvent event = *std::exchange(next_event_, std::nullopt);
  if (handler_ != nullptr) (this->*handler_->handle)(Fields(event.data));
  return true;
}

const WyomingSession::Handler* WyomingSession::handler_of(std::string_view type) {
  static constexpr std::array<Handler, 10> kHandlers{{
      {"describe", "describe", &WyomingSession::describe},
      {"ping", "ping", &WyomingSession::ping},
      {"transcribe", "transcribe", &WyomingSession::transcribe},
      {"audio-start", "transcribe", &WyomingSession::start_audio},
      {"audio-chunk", "transcribe", &WyomingSession::add_audio},
      {"audio-stop", "transcribe", &WyomingSession::stop_audio},
      {"synthesize", "synthesize", &WyomingSession::synthesize},
      {"synthesize-start", "synthesize", &WyomingSession::start_text},
      {"synthesize-chunk", "synthesize", &WyomingSession::add_text},
      {"synthesize-stop", "synthesize", &WyomingSession::stop_text},
  }};
  const auto* handler = std::ranges::find(kHandlers, type, &Handler::type);
  return handler == kHandlers.end() ? nullptr : handler;
}

bool WyomingSession::awaits_answer() const {
  return (recognition_ && recognition_->has_all_input()) || (synthesis_ && synthesis_->has_all_input());
}

bool WyomingSession::continues_a_request(const Handler& handler) const {
  return (handler.route == "transcribe" && recognition_) || (handler.route == "synthesize" && synthesis_);
}

void WyomingSession::check_patience() const {
  // Otherwise a trickle of events could keep a request's memory for ever.
  if ((recognition_ || synthesis_) && Clock::now() - without_request_at_ > kMaxRequestTime) {
    throw HttpError(408, fmt::format("a request was still not whole after {} minutes", kMaxRequestTime.count()),
                    "timeout");
  }
  const std::chrono::seconds patience = context_.app.options.idle_timeout;
  if (Clock::now() - clients_turn_since_ < patience) return;
  throw HttpError(408, fmt::format("no whole event came for {} s, which is --idle-timeout", patience.count()),
                  "timeout");
}

void WyomingSession::report() {
  // It reads a little ahead of a request that it is answering, since that is how a client's leaving is noticed.
  const bool has_enough = (awaits_answer() || next_event_) && reader_.unread_bytes() >= kPieceBytes;
  const bool has_request = recognition_ || synthesis_ || next_event_;
  const bool is_idle = !has_request && reader_.is_between_events();
  context_.link->report({.pieces_wanted = pieces_taken_ + (has_enough ? 0 : 1),
                         .has_request = has_request,
                         .idle_since = is_idle ? std::optional(clients_turn_since_) : std::nullopt,
                         .has_ended = has_ended_});
}

// An error ends the connection too, since older clients would otherwise wait for ever.
void WyomingSession::end(const std::optional<Error>& error) {
  has_ended_ = true;
  const bool has_request = recognition_ || synthesis_;
  // A client may keep a connection that it has no use for, and is not at fault for that.
  const bool was_idle = !has_request && reader_.is_between_events() && error && error->code() == "timeout";
  if (error && !was_idle) {
    if (recognition_) recognition_->log().end(*error);
    if (synthesis_) synthesis_->log().end(*error);
    if (!has_request) RequestLog(context_.app, handler_ != nullptr ? handler_->route : "-").end(*error);
    context_.link->send_last(event_bytes(error_event(*error)));
  }
  recognition_.reset();
  synthesis_.reset();
  next_event_.reset();
}

void WyomingSession::describe(const Fields& /*event*/) {
  Lease lease(context_.app.ledger, Account::clients);
  context_.hold(lease, kInfoBytes, "the list of models and voices");
  const WyomingEvent info = info_event(context_.app);
  // Home Assistant asks every half minute.
  RequestLog(context_.app, "describe", /*routine=*/true).end();
  context_.send(info);
}

void WyomingSession::ping(const Fields& event) {
  WyomingEvent pong{"pong"};
  if (const std::optional<std::string> text = event.text("text")) pong.data["text"] = *text;
  context_.send(pong);
}

void WyomingSession::transcribe(const Fields& event) {
  if (recognition_) reject("transcribe must come before audio-start, or after audio-stop");
  settings_ = read_recognition_settings(event, *context_.app.service);
}

void WyomingSession::start_audio(const Fields& event) {
  if (recognition_) reject("audio-start came again before audio-stop");
  recognition().set_format(event);
}

void WyomingSession::add_audio(const Fields& event) { recognition().set_format(event); }

void WyomingSession::stop_audio(const Fields& /*event*/) { recognition().finish(); }

// Any event of its audio starts one.
Recognition& WyomingSession::recognition() {
  if (recognition_) return *recognition_;
  check_is_serving();
  const Json nothing_asked = Json::object();
  if (!settings_) settings_ = read_recognition_settings(Fields(nothing_asked), *context_.app.service);
  recognition_ = std::make_unique<Recognition>(context_, *std::exchange(settings_, std::nullopt));
  return *recognition_;
}

void WyomingSession::synthesize(const Fields& event) {
  const std::string text = event.required_text("text");
  if (synthesis_) {
    // Within a stream it repeats the whole text, for servers that know no streams.
    if (!synthesis_->has_text()) synthesis_->add(text);
    return;
  }
  check_is_serving();
  synthesis_ = std::make_shared<Synthesis>(context_, read_voice(event, *context_.app.tts), /*is_streamed=*/false);
  synthesis_->add(text);
  synthesis_->finish();
}

void WyomingSession::start_text(const Fields& event) {
  if (synthesis_) reject("synthesize-start came again before synthesize-stop");
  check_is_serving();
  synthesis_ = std::make_shared<Synthesis>(context_, read_voice(event, *context_.app.tts), /*is_streamed=*/true);
}

void WyomingSession::add_text(const Fields& event) { streamed_synthesis().add(event.required_text("text")); }

void WyomingSession::stop_text(const Fields& /*event*/) { streamed_synthesis().finish(); }

Synthesis& WyomingSession::streamed_synthesis() {
  if (!synthesis_) reject("{} came before synthesize-start", handler_->type);
  return *synthesis_;
}

void WyomingSession::check_is_serving() const {
  if (context_.app.phase != Phase::draining) return;
  throw Error(Fault::unavailable, "the server is shutting down", {}, "shutting_down");
}

}  // namespace quire::server::wyoming
