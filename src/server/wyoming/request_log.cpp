#include "server/wyoming/request_log.h"

#include "server/http/http.h"
#include "server/http/random_id.h"

namespace quire::server::wyoming {

RequestLog::RequestLog(App& app, std::string_view route, bool routine)
    : app_(app),
      record_{.id = random_id("req_"), .method = "WYOMING", .route = std::string(route), .routine = routine} {}

RequestLog::~RequestLog() {
  if (has_ended()) return;
  record_.status = kClientLeft;
  record_.outcome = Outcome::cancelled;
  write();
}

void RequestLog::set_model(int index, const std::string& name) {
  model_ = index;
  record_.model = name;
}

void RequestLog::count(const Usage& usage) {
  record_.usage += usage;
  if (model_) app_.metrics.count(*model_, usage);
}

void RequestLog::mark_output() {
  if (record_.first_token) return;
  record_.first_token = Clock::now() - start_;
  if (model_) app_.metrics.observe(*model_, Metrics::Timing::first_token, *record_.first_token);
}

void RequestLog::end() {
  record_.status = 200;
  write();
}

void RequestLog::end(const Error& error) {
  if (has_ended()) return;
  record_.status = status_of(error);
  record_.note_failure(error);
  write();
}

void RequestLog::write() {
  record_.total = Clock::now() - start_;
  if (!record_.routine) app_.metrics.count_request(model_, record_.outcome);
  if (model_ && record_.status == 200) app_.metrics.observe(*model_, Metrics::Timing::request, record_.total);
  log_request(record_);
}

}  // namespace quire::server::wyoming
