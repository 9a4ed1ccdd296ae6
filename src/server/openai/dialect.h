#pragma once

#include "server/http/route.h"

namespace quire::server {

// From the headers, or from a WebSocket's subprotocols.
std::string openai_key(const RequestHead& head);
// {"error": {message, type, param, code}}
std::string openai_error_body(const Error& error);

extern const Dialect kOpenAi;

}  // namespace quire::server
