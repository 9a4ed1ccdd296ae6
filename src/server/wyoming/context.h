#pragma once

#include <functional>
#include <memory>

#include "server/app.h"
#include "server/limits.h"
#include "server/wyoming/event.h"
#include "server/wyoming/link.h"

namespace quire::server::wyoming {

// What a request has of its session.
struct SessionContext {
  App& app;
  std::shared_ptr<SessionLink> link;
  // From any thread. The step runs in turn with the session's others, unless that has ended. What it throws ends the
  // session with an error event.
  std::function<void(std::function<void()>)> post;

  void send(const WyomingEvent& event, std::string_view payload = {}) const { link->send(event_bytes(event, payload)); }
  // Nobody waits for this memory, since the client decides when it comes back. Throws `busy`.
  void hold(Lease& lease, Bytes bytes, std::string_view what) const {
    if (lease.try_resize(bytes, kept_for_connections(*app.ledger))) return;
    fail(Fault::busy, "the server has no memory free for {}", what);
  }
};

}  // namespace quire::server::wyoming
