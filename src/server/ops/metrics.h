#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "server/ops/usage.h"

namespace quire::runtime {
class Service;
}

namespace quire::server {

using Seconds = std::chrono::duration<double>;

enum class Outcome { ok, refused, busy, cancelled, failed };
const char* name_of(Outcome outcome);

// Prometheus metrics. `model` is a ServedModel's index. Safe from any thread once attached.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // Makes the series of each model. Until then, only the process-wide ones exist.
  void attach(runtime::Service& service);

  enum class Timing { queue, first_token, between_tokens, request, step };
  void observe(int model, Timing timing, Seconds elapsed);
  void count(int model, const Usage& usage);
  // No model: the request ended before one was chosen.
  void count_request(std::optional<int> model, Outcome outcome);

  // The text format, from a snapshot. `service` is null while the models load.
  std::string render(runtime::Service* service, int connections) const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace quire::server
