#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "server/app.h"
#include "server/ops/log.h"

namespace quire::server::wyoming {

// One request's line in the log, and its share of the metrics. One that is dropped before its end was cancelled.
class RequestLog {
 public:
  RequestLog(App& app, std::string_view route, bool routine = false);
  RequestLog(const RequestLog&) = delete;
  RequestLog& operator=(const RequestLog&) = delete;
  ~RequestLog();

  // Name the model first.
  void set_model(int index, const std::string& name);
  void count(const Usage& usage);
  // Times run from here, since how long a client speaks or writes says nothing of the server.
  void restart_clock() { start_ = Clock::now(); }
  // Only its first call counts.
  void mark_output();

  // Before the request's last event, so that a client that has that also finds the request in the log and the metrics.
  void end();
  void end(const Error& error);
  bool has_ended() const { return record_.status != 0; }

 private:
  using Clock = std::chrono::steady_clock;

  void write();

  App& app_;
  Clock::time_point start_ = Clock::now();
  std::optional<int> model_;
  RequestRecord record_;
};

}  // namespace quire::server::wyoming
