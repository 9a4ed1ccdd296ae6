#include "server/realtime/routes.h"

#include "server/http/random_id.h"
#include "server/openai/dialect.h"
#include "server/realtime/session.h"

namespace quire::server {
namespace {

std::string realtime_error_event(const Error& error) {
  const std::string members = openai_error_body(error).substr(1);
  return fmt::format(R"({{"type":"error","event_id":{},{})", json_string(random_id("event_")), members);
}

const Dialect kRealtime{.presented_key = openai_key,
                        .error_body = openai_error_body,
                        .error_event = realtime_error_event,
                        .websocket_protocol = "realtime"};

void get_realtime(const ExchangePtr& exchange) { exchange->upgrade(realtime::make_session(exchange)); }

}  // namespace

std::vector<Route> realtime_routes() {
  return {
      {"GET", "/v1/realtime", Access::api, Body::none, Queued::no, unprepared<get_realtime>, &kRealtime},
  };
}

}  // namespace quire::server
