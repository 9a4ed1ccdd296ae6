#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "base/ledger.h"
#include "runtime/service.h"

namespace quire::tasks {

// Runs a step later, in the order given, and never while another step or its owner's own code is running. It does not
// wait, so any thread may call it.
using Post = std::function<void(std::function<void()> step)>;

// The model and the working memory of one transcription or response, which a session waits for like any request. So a
// session keeps no model loaded between its turns. To let go of it ends the wait. Only for use where posted steps
// cannot run meanwhile.
class TurnMemory : public std::enable_shared_from_this<TurnMemory> {
 public:
  using Step = std::function<void()>;
  using Failure = std::function<void(const Error&)>;

  // `likely_bytes` is for a turn whose reply may outgrow the pool. With no `place` in the queue it takes one, and
  // throws `busy` when that is full.
  TurnMemory(runtime::Service& service, Post post, const runtime::ListedModelPtr& model, Bytes likely_bytes = 0,
             std::shared_ptr<batch::Request> place = {})
      : post_(std::move(post)),
        largest_(service.ledger()->largest_lease(Account::requests)),
        lease_(service.ledger(), Account::requests),
        place_(place ? std::move(place) : service.engine().open_request()),
        use_(service.use(model, claim_of(*model, likely_bytes))) {}

  // `step` or `failed` is posted, unless this has been destroyed by then. `bytes` is asked once the
  // model is there.
  void when_granted(std::function<Bytes()> bytes, Step step, Failure failed) {
    bytes_ = std::move(bytes);
    step_ = std::move(step);
    failed_ = std::move(failed);
    use_->wait([post = post_, weak = weak_from_this()](const std::optional<Error>& failure) {
      post([weak, failure] {
        if (const auto self = weak.lock()) self->take_model(failure);
      });
    });
  }

  // Once granted, as the type of its kind. It stays loaded while anybody has this pointer.
  template <typename Model>
  std::shared_ptr<const Model> model() const {
    return {use_, static_cast<const Model*>(use_->try_begin())};
  }

  // For a turn that goes on without it.
  void release_model() { use_.reset(); }

  // For what a granted turn finds that it needs. It cannot wait for that, since it already holds memory.
  void grow(Bytes more) {
    if (lease_.try_resize(lease_.size() + more)) return;
    fail(Fault::busy, "the server has no memory free for {} more in this turn", format_bytes(more));
  }

 private:
  static runtime::KvClaim claim_of(const runtime::ListedModel& model, Bytes lease) {
    runtime::KvClaim claim = model.widest_claim();
    claim.lease = lease;
    return claim;
  }

  void take_model(const std::optional<Error>& failure) {
    if (failure) return failed_(*failure);
    const Bytes bytes = bytes_();
    if (bytes > largest_) {
      return failed_({Fault::too_large,
                      fmt::format("this turn needs {} of memory, and one request may have {}: raise --memory-limit",
                                  format_bytes(bytes), format_bytes(largest_))});
    }
    lease_.wait_for(bytes, [post = post_, weak = weak_from_this()] {
      post([weak] {
        const auto self = weak.lock();
        if (!self) return;
        self->place_.reset();
        self->step_();
      });
    });
  }

  const Post post_;
  const Bytes largest_;
  Lease lease_;
  std::shared_ptr<batch::Request> place_;  // in the queue, while it waits
  std::shared_ptr<runtime::ModelUse> use_;
  std::function<Bytes()> bytes_;
  Step step_;
  Failure failed_;
};

}  // namespace quire::tasks
