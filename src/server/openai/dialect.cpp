#include "server/openai/dialect.h"

#include "base/ascii.h"
#include "base/percent_decode.h"
#include "server/body/json.h"
#include "server/http/access.h"
#include "server/http/error_message.h"

namespace quire::server {
namespace {

const char* openai_error_type(int status) {
  if (status >= 500) return "server_error";
  return status == 429 ? "rate_limit_error" : "invalid_request_error";
}

std::string openai_error_event(const Error& error) { return fmt::format("data: {}\n\n", openai_error_body(error)); }

}  // namespace

std::string openai_key(const RequestHead& head) {
  if (std::string key = key_in_headers(head); !key.empty()) return key;
  // A browser cannot set a WebSocket's headers, so OpenAI's clients offer the key as a subprotocol.
  constexpr std::string_view kKeyProtocol = "openai-insecure-api-key.";
  for (const std::string_view protocol : split_list(head.header("sec-websocket-protocol").value_or(""), ',')) {
    if (protocol.starts_with(kKeyProtocol)) return percent_decode(protocol.substr(kKeyProtocol.size()));
  }
  return {};
}

std::string openai_error_body(const Error& error) {
  const int status = status_of(error);
  const char* type = openai_error_type(status);
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : json_string(excerpt(text, 256)); };
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     json_string(public_message(error)), type, or_null(error.param()), or_null(error.code()));
}

const Dialect kOpenAi{.presented_key = openai_key, .error_body = openai_error_body, .error_event = openai_error_event};

}  // namespace quire::server
