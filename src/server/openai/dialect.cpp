#include "server/openai/dialect.h"

#include "base/ascii.h"
#include "base/percent_decode.h"
#include "server/body/json.h"
#include "server/http/local_paths.h"

namespace quire::server {
namespace {

const char* openai_error_type(int status) {
  if (status >= 500) return "server_error";
  return status == 429 ? "rate_limit_error" : "invalid_request_error";
}

std::string openai_error_event(const Error& error) { return fmt::format("data: {}\n\n", openai_error_body(error)); }

}  // namespace

std::string openai_key(const RequestHead& head) {
  const std::string_view authorization = head.header("authorization").value_or("");
  if (lower_case(authorization.substr(0, 7)) == "bearer ") return std::string(trim(authorization.substr(7)));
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
  const std::string message = status >= 500 ? without_hidden_folders(error.what()) : error.what();
  // A message may quote the client, at any length.
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     json_string(excerpt(message, 2048)), type, or_null(error.param()), or_null(error.code()));
}

const Dialect kOpenAi{.presented_key = openai_key, .error_body = openai_error_body, .error_event = openai_error_event};

}  // namespace quire::server
