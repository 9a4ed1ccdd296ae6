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

// Prometheus metrics. `model` is a ServedModel's index. Safe from any thread.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // Times the engine's steps.
  void attach(runtime::Service& service);
  // A model's series are made at its first load, and stay. What is counted for it before then is dropped.
  void count_load(int model, const std::string& name);

  enum class Timing { queue, first_token, between_tokens, request, step };
  void observe(int model, Timing timing, Seconds elapsed);
  void count(int model, const Usage& usage);
  // A partial pass of live text, which was done or else left out.
  void count_live_pass(int model, bool done);
  // No model: the request ended before one was chosen.
  void count_request(std::optional<int> model, Outcome outcome);

  // The text format, from a snapshot. `service` is null while the models load.
  std::string render(runtime::Service* service, int connections) const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace quire::server
