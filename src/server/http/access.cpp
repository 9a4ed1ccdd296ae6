#include "server/http/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"

namespace quire::server {
namespace {

// Digests are compared, so that neither a key's bytes nor its length show in the time taken.
bool same_secret(std::string_view given, std::string_view expected) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(given).data(), digest(expected).data(), SHA256_DIGEST_LENGTH) == 0;
}

int index_of_key(const std::string& given, const std::vector<std::string>& keys, std::string_view kind) {
  if (given.empty()) {
    throw HttpError(
        401, fmt::format("this route needs the {} key, as 'Authorization: Bearer KEY' or 'x-api-key: KEY'", kind),
        "invalid_api_key");
  }
  const auto key = std::ranges::find_if(keys, [&](const std::string& known) { return same_secret(given, known); });
  if (key == keys.end()) throw HttpError(401, fmt::format("the {} key is wrong", kind), "invalid_api_key");
  return static_cast<int>(key - keys.begin());
}

bool is_listed(const std::vector<std::string>& list, std::string_view item) {
  return std::ranges::any_of(
      list, [&](const std::string& entry) { return entry == "*" || lower_case(entry) == lower_case(item); });
}

bool is_same_origin(const RequestHead& head, std::string_view origin) {
  const std::string host = lower_case(head.header("host").value_or(""));
  const std::string given = lower_case(origin);
  return given == "http://" + host || given == "https://" + host;
}

// An address is safe too: only a name can be made to resolve elsewhere after a page has loaded from it.
void check_host(const RequestHead& head, const ServerOptions& options) {
  const std::string host = lower_case(head.header("host").value_or(""));
  const std::string name = host.substr(0, host.find(':'));
  in_addr address{};
  const bool is_address = name.starts_with('[') || inet_pton(AF_INET, name.c_str(), &address) == 1;
  if (host.empty() || is_address || name == "localhost" || name.ends_with(".localhost")) return;
  if (name == lower_case(options.host) || is_listed(options.allowed_hosts, name)) return;
  throw HttpError(403, fmt::format("the host '{}' is not allowed without a key: list it with --allow-host", name),
                  "host_not_allowed");
}

}  // namespace

std::string key_in_headers(const RequestHead& head) {
  const std::string_view authorization = head.header("authorization").value_or("");
  if (lower_case(authorization.substr(0, 7)) == "bearer ") return std::string(trim(authorization.substr(7)));
  return std::string(head.header("x-api-key").value_or(""));
}

int check_access(const RequestHead& head, Access access, const Dialect& dialect, const ServerOptions& options,
                 bool on_loopback) {
  if (access == Access::open) return 0;
  const bool admin = access == Access::admin;
  const std::vector<std::string>& keys = admin ? options.admin_keys : options.api_keys;
  if (admin && keys.empty() && (!on_loopback || !options.api_keys.empty())) {
    throw HttpError(403, "the admin routes are closed: start the server with --admin-key", "admin_closed");
  }
  if (const auto origin = head.header("origin"); origin && !is_same_origin(head, *origin)) {
    if (admin && keys.empty()) {
      throw HttpError(403, "a page of another origin needs --admin-key for the admin routes", "origin_not_allowed");
    }
    if (!is_listed(options.allowed_origins, *origin)) {
      throw HttpError(403, fmt::format("the origin '{}' is not allowed: list it with --allow-origin", *origin),
                      "origin_not_allowed");
    }
  }
  if (is_preflight(head)) return 0;
  if (!keys.empty()) return index_of_key(dialect.presented_key(head), keys, admin ? "admin" : "API");
  if (on_loopback) check_host(head, options);
  return 0;
}

bool is_preflight(const RequestHead& head) { return head.method == "OPTIONS"; }

Headers cors_headers(const RequestHead& head, const ServerOptions& options) {
  const auto origin = head.header("origin");
  if (!origin || !is_listed(options.allowed_origins, *origin)) return {};
  Headers headers{{"Access-Control-Allow-Origin", std::string(*origin)}, {"Vary", "Origin"}};
  if (!is_preflight(head)) {
    headers.emplace_back("Access-Control-Expose-Headers",
                         "x-request-id, request-id, retry-after, retry-after-ms, x-should-retry, x-quire-warnings");
    return headers;
  }
  headers.emplace_back("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE");
  headers.emplace_back("Access-Control-Max-Age", "600");
  if (const auto asked = head.header("access-control-request-headers")) {
    headers.emplace_back("Access-Control-Allow-Headers", *asked);
  }
  return headers;
}

}  // namespace quire::server
