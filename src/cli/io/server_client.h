#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options/options.h"
#include "server/server_options.h"

namespace quire::cli {

struct ServerReply {
  long status = 0;
  std::string body;
  std::string failure;  // why no whole reply came
  bool connected = false;
};

// How a command finds a running `quire serve`: by the options that started it, so that one config file serves both.
class ServerClient {
 public:
  void declare(Options& options);
  // For a command that calls a model route.
  void declare_api_key(Options& options);

  std::string url_of(std::string_view route) const;
  // A PUT with a body, else a GET. The keys are tried in turn until one is not refused.
  ServerReply call(const std::string& url, const std::optional<std::string>& body, std::chrono::seconds timeout) const;

 private:
  void declare_keys(Options& options, std::string name, std::string help);

  std::string url_;
  server::ServerOptions address_;  // only its host and port
  std::vector<std::string> keys_;
};

}  // namespace quire::cli
