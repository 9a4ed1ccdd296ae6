#include "server/anthropic/dialect.h"

#include "server/body/json.h"
#include "server/http/access.h"
#include "server/http/error_message.h"

namespace quire::server::anthropic {
namespace {

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404) return "not_found_error";
  if (status == 408) return "timeout_error";
  if (status == 429) return "rate_limit_error";
  if (status == 503) return "overloaded_error";
  return status >= 500 ? "api_error" : "invalid_request_error";
}

std::string error_body(const Error& error) {
  // These errors have no code, so clients look for these words to know that they should shorten a conversation.
  const char* opening = error.code() == "context_length_exceeded" ? "prompt is too long: " : "";
  return fmt::format(R"({{"type":"error","error":{{"type":"{}","message":{}}}}})", error_type(status_of(error)),
                     json_string(opening + public_message(error)));
}

std::string error_event(const Error& error) { return fmt::format("event: error\ndata: {}\n\n", error_body(error)); }

}  // namespace

const Dialect kDialect{
    .presented_key = key_in_headers, .error_body = error_body, .error_event = error_event, .id_header = "request-id"};

}  // namespace quire::server::anthropic
