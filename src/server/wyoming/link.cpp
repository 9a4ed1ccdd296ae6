#include "server/wyoming/link.h"

#include <utility>

namespace quire::server::wyoming {

void SessionLink::send(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  if (!wake_) return;
  const bool was_empty = unsent_.size() == 0;
  unsent_.append(bytes);
  if (was_empty) wake_();
}

void SessionLink::send_last(std::string bytes) {
  const std::scoped_lock lock(mutex_);
  last_ = std::move(bytes);
}

bool SessionLink::has_unsent() const {
  const std::scoped_lock lock(mutex_);
  return unsent_.size() > 0 || !last_.empty();
}

void SessionLink::report(const SessionState& state) {
  const std::scoped_lock lock(mutex_);
  state_ = state;
  if (wake_) wake_();
}

bool SessionLink::is_detached() const {
  const std::scoped_lock lock(mutex_);
  return !wake_;
}

std::string SessionLink::take_piece() {
  const std::scoped_lock lock(mutex_);
  return unsent_.size() > 0 ? unsent_.take(kPieceBytes) : std::exchange(last_, {});
}

SessionState SessionLink::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

void SessionLink::detach() {
  const std::scoped_lock lock(mutex_);
  wake_ = nullptr;
  unsent_.clear();
}

}  // namespace quire::server::wyoming
