#include "server/http/http.h"

#include <algorithm>
#include <cstdint>
#include <random>

#include "base/ascii.h"
#include "base/percent_decode.h"
#include "server/body/json.h"
#include "server/http/local_paths.h"

namespace quire::server {

std::optional<std::string_view> RequestHead::header(std::string_view lower_case_name) const {
  for (const auto& [name, value] : headers) {
    if (name == lower_case_name) return value;
  }
  return std::nullopt;
}

std::optional<std::string> RequestHead::query_value(std::string_view name) const {
  for (const std::string_view pair : split_list(query, '&')) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    if (pair.substr(0, equals) != name) continue;
    std::string value(pair.substr(std::min(equals + 1, pair.size())));
    std::ranges::replace(value, '+', ' ');
    return percent_decode(value);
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

std::string error_body(const Error& error) {
  const int status = status_of(error);
  const char* type = status >= 500 ? "server_error" : status == 429 ? "rate_limit_error" : "invalid_request_error";
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : json_string(excerpt(text, 256)); };
  const std::string message = status >= 500 ? without_hidden_folders(error.what()) : error.what();
  // A message may quote the client, at any length.
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     json_string(excerpt(message, 2048)), type, or_null(error.param()), or_null(error.code()));
}

std::vector<std::string_view> split_list(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (const std::string_view item = trim(text.substr(0, end)); !item.empty()) items.push_back(item);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return items;
}

std::string excerpt(std::string_view text, std::size_t most) {
  return text.size() <= most ? std::string(text) : std::string(text.substr(0, most)) + "...";
}

std::uint64_t random_bits() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return generator();
}

std::string random_id(std::string_view prefix) {
  return fmt::format("{}{:016x}{:08x}", prefix, random_bits(), random_bits() >> 32);
}

}  // namespace quire::server
