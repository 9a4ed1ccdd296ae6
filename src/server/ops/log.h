#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "server/ops/metrics.h"

namespace quire::server {

// nginx's status for a client that left first. It reaches only the log.
inline constexpr int kClientLeft = 499;

// Of a client's text, only an id made of harmless characters, the method, and a path that no route takes.
struct RequestRecord {
  std::string id;
  std::string method = "-";
  std::string route = "-";
  bool routine = false;  // a probe or a scrape: logged only at the debug level
  int status = 0;
  Outcome outcome = Outcome::ok;
  std::string model;
  Usage usage;
  std::optional<Seconds> queue;
  std::optional<Seconds> first_token;
  Seconds total{};
  std::string error;  // the code of a refusal, or the message of a fault of ours

  // Sets `outcome` and `error`.
  void note_failure(const Error& failure);
};

void log_request(const RequestRecord& record);

}  // namespace quire::server
