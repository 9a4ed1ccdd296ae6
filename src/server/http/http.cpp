#include "server/http/http.h"

namespace quire::server {

std::optional<std::string_view> RequestHead::header(std::string_view lower_case_name) const {
  for (const auto& [name, value] : headers) {
    if (name == lower_case_name) return value;
  }
  return std::nullopt;
}

std::optional<std::string> RequestHead::query_value(std::string_view name) const {
  for (const auto& [key, value] : query) {
    if (key == name) return value;
  }
  return std::nullopt;
}

int status_of(const Error& error) {
  if (const auto* http = dynamic_cast<const HttpError*>(&error)) return http->status();
  switch (error.fault()) {
    case Fault::invalid:
    case Fault::usage:
      return 400;
    case Fault::not_found:
      return 404;
    case Fault::too_large:
      return 413;
    case Fault::busy:
      return 429;
    case Fault::unavailable:
      return 503;
    case Fault::internal:
      break;
  }
  return 500;
}

std::string excerpt(std::string_view text, std::size_t most) {
  return text.size() <= most ? std::string(text) : std::string(text.substr(0, most)) + "...";
}

}  // namespace quire::server
