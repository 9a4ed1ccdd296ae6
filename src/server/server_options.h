#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace quire::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::optional<std::string> wyoming_host;  // empty: `host`
  std::optional<int> wyoming_port;          // empty: off

  std::vector<std::string> api_keys;  // each is a tenant, which shares no cached prompt with another
  std::vector<std::string> admin_keys;
  bool allow_unauthenticated = false;  // beyond loopback
  std::vector<std::string> allowed_origins;
  std::vector<std::string> allowed_hosts;

  int max_connections = 1024;
  Bytes max_upload = kGiB;
  std::chrono::seconds idle_timeout{75};
  std::chrono::seconds shutdown_delay{0};  // not ready, but still taking requests
  std::chrono::seconds shutdown_grace{30};
};

}  // namespace quire::server
