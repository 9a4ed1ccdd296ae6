#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "base/ledger.h"
#include "runtime/service.h"
#include "server/realtime/channel.h"

namespace quire::server::realtime {

// The working memory of one transcription or response, which a session waits for like any request. To let go of it
// ends the wait. Only for use within the session's channel.
class TurnMemory : public std::enable_shared_from_this<TurnMemory> {
 public:
  // Throws `busy` when the queue is full.
  TurnMemory(runtime::Service& service, std::shared_ptr<Channel> channel)
      : channel_(std::move(channel)),
        largest_(service.ledger()->largest_lease(Account::requests)),
        lease_(service.ledger(), Account::requests),
        place_(service.engine().open_request()) {}

  // `step` runs later in the channel, unless this has been destroyed by then.
  void when_granted(Bytes bytes, std::function<void()> step) {
    if (bytes > largest_) {
      fail(Fault::too_large, "this turn needs {} of memory, and one request may have {}: raise --memory-limit",
           format_bytes(bytes), format_bytes(largest_));
    }
    lease_.wait_for(bytes, [channel = channel_, weak = weak_from_this(), step = std::move(step)] {
      channel->later([weak, step] {
        const auto self = weak.lock();
        if (!self) return;
        self->place_.reset();
        step();
      });
    });
  }

  // For what a granted turn finds that it needs. It cannot wait for that, since it already holds memory.
  void grow(Bytes more) {
    if (lease_.try_resize(lease_.size() + more)) return;
    fail(Fault::busy, "the server has no memory free for {} more in this turn", format_bytes(more));
  }

 private:
  const std::shared_ptr<Channel> channel_;
  const Bytes largest_;
  Lease lease_;
  std::shared_ptr<batch::Request> place_;  // in the queue, while it waits
};

}  // namespace quire::server::realtime
