#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/metrics.h"

namespace quire::server {

enum class LogFormat { text, json };
enum class LogLevel { debug, info, warning, error };

// Sends every log line to stderr. Call it before any thread starts.
void configure_logging(LogLevel level, LogFormat format);

// Nothing here is a client's text, but for an id made of harmless characters.
struct RequestRecord {
  std::string id;
  std::string_view method = "-";
  std::string_view route = "-";
  bool routine = false;  // a probe or a scrape: logged only at the debug level
  int status = 0;
  Outcome outcome = Outcome::ok;
  std::string model;
  Usage usage;
  std::optional<Seconds> queue;
  std::optional<Seconds> first_token;
  Seconds total{};
  std::string error;  // the code of a refusal, or the message of a fault of ours
};

void log_request(const RequestRecord& record);

}  // namespace quire::server
