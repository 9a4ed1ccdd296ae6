#include "server/openai/dialect.h"

#include "server/realtime/routes.h"

namespace quire::server {
namespace {

std::string realtime_error_event(const Error& error) {
  const std::string members = openai_error_body(error).substr(1);
  return fmt::format(R"({{"type":"error","event_id":{},{})", json_string(random_id("event_")), members);
}

}  // namespace

const Dialect kRealtime{.presented_key = openai_key,
                        .error_body = openai_error_body,
                        .error_event = realtime_error_event,
                        .websocket_protocol = "realtime"};

}  // namespace quire::server
