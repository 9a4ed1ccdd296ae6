#pragma once

#include <atomic>
#include <memory>

#include "base/ledger.h"
#include "server/ops/metrics.h"
#include "server/routes.h"
#include "server/server_options.h"

namespace quire::runtime {
class Service;
}
namespace quire::tasks {
class TtsEngine;
}

namespace quire::server {

enum class Phase {
  loading,
  serving,
  leaving,   // not ready, but new requests are still taken
  draining,  // only those already taken go on
};

// What all routes share. It outlives every exchange.
struct App {
  explicit App(ServerOptions server_options) : options(std::move(server_options)) {}

  const ServerOptions options;
  const Router router = make_router();
  std::atomic<Phase> phase = Phase::loading;
  // Set while the phase is `loading`, and constant afterwards.
  bool on_loopback = true;
  runtime::Service* service = nullptr;
  tasks::TtsEngine* tts = nullptr;
  // The service's. The open routes, which answer before there is one, use an unbounded one until then.
  std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>();

  const std::shared_ptr<responses::ResponseStore> stored_responses = make_response_store();
  Metrics metrics;
  std::atomic<int> connections = 0;
};

}  // namespace quire::server
