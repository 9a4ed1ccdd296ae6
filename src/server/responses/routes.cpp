#include "server/responses/routes.h"

#include <limits>

#include "server/http/call.h"
#include "server/openai/dialect.h"
#include "server/responses/input.h"
#include "server/responses/request.h"

namespace quire::server::responses {
namespace {

// The transport sends it without knowing how many events came before, so it has a number above them all. The SDK raises
// an exception only for the member `error`.
std::string error_event(const Error& error) {
  Json event = Json::parse(openai_error_body(error));
  const Json details = event["error"];
  event.update(details);
  event.update({{"type", "error"}, {"sequence_number", std::numeric_limits<std::int32_t>::max()}});
  return fmt::format("event: error\ndata: {}\n\n", to_text(event));
}

const Dialect kDialect{.presented_key = openai_key, .error_body = openai_error_body, .error_event = error_event};

std::string id_in_path(const RequestHead& head) {
  std::string id = head.path.substr(std::string_view("/v1/responses/").size());
  if (id.find('/') != std::string::npos) {
    throw HttpError(404, fmt::format("there is no route {}", head.path), "unknown_url");
  }
  return id;
}

[[noreturn]] void refuse_unknown_response(const std::string& id) {
  throw Error(Fault::not_found, not_stored_reason(id), {}, "response_not_found");
}

Prepared prepare_creation(Call& call) { return prepare_response(call, *call.app().stored_responses); }

Prepared prepare_token_count(Call& call) { return prepare_input_tokens(call, *call.app().stored_responses); }

Prepared prepare_retrieval(Call& call) {
  if (call.head().query_value("stream") == "true") {
    throw Error(Fault::invalid, "'stream' is not supported here: a stored response keeps no events", "stream");
  }
  const std::string id = id_in_path(call.head());
  std::optional<std::string> body = call.app().stored_responses->body(call.tenant(), id, call.reserver());
  if (!body) refuse_unknown_response(id);
  const Bytes bytes = body->size();
  call.release_reserved();
  Prepared answer = json_answer(std::move(*body));
  answer.cost = bytes;
  return answer;
}

void delete_response(const ExchangePtr& exchange) {
  const std::string id = id_in_path(exchange->head());
  if (!exchange->app().stored_responses->erase(exchange->tenant(), id)) refuse_unknown_response(id);
  exchange->reply_json({{"id", id}, {"object", "response.deleted"}, {"deleted", true}});
}

}  // namespace
}  // namespace quire::server::responses

namespace quire::server {

std::vector<Route> responses_routes() {
  const Dialect* dialect = &responses::kDialect;
  // Counting has a place in the engine's queue since `truncation` depends on the KV budget.
  return {
      {"POST", "/v1/responses", Access::api, Body::json, Queued::yes, responses::prepare_creation, dialect},
      {"POST", "/v1/responses/input_tokens", Access::api, Body::json, Queued::yes, responses::prepare_token_count,
       dialect},
      {"GET", "/v1/responses/*", Access::api, Body::none, Queued::no, responses::prepare_retrieval, dialect},
      {"DELETE", "/v1/responses/*", Access::api, Body::none, Queued::no, unprepared<responses::delete_response>,
       dialect},
  };
}

}  // namespace quire::server
