#include "server/body/spool.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/pages.h"

namespace quire::server {

void SpoolRoom::check(Bytes file_bytes) const {
  const Bytes largest = ledger_->largest_lease(Account::spools);
  if (file_bytes <= largest / page_bytes() * page_bytes()) return;
  fail(Fault::too_large,
       "an upload or an unread reply may take {} in the server's temporary folder: raise --max-spool, or point TMPDIR "
       "at a disk with more room",
       format_bytes(largest));
}

void SpoolRoom::grow(Bytes more) {
  check(file_bytes_ + more);
  if (!lease_.try_resize(divide_up<Bytes>(file_bytes_ + more, page_bytes()) * page_bytes())) {
    throw Error(Fault::busy,
                fmt::format("other uploads and unread replies fill the {} of the server's temporary folder: try again",
                            format_bytes(ledger_->capacity(Account::spools))),
                {}, "spool_full");
  }
  file_bytes_ += more;
}

void SpoolRoom::clear() {
  if (std::exchange(file_bytes_, 0) > 0) lease_.release();
}

void Spool::append(std::string_view bytes) {
  if (!file_) {
    const Bytes wanted = memory_.size() + bytes.size();
    const bool wants_loan = wanted > kOwnBytes && wanted <= kLoanBytes && !has_loan_;
    if (wants_loan && loan_.try_resize(kLoanBytes, /*keep_free=*/ledger_->capacity(Account::clients) / 2)) {
      has_loan_ = true;
      memory_.reserve(kLoanBytes);
    }
    if (wanted <= (has_loan_ ? kLoanBytes : kOwnBytes)) {
      memory_ += bytes;
      return;
    }
    file_ = File::temporary();
  }
  room_.grow(bytes.size());
  file_->append(bytes);
  file_bytes_ += bytes.size();
}

std::string Spool::peek(Bytes most) const {
  const Bytes count = std::min(most, size());
  std::string bytes = memory_.substr(std::min<Bytes>(taken_, memory_.size()), count);
  const Bytes from_memory = bytes.size();
  if (file_ && from_memory < count) {
    bytes.resize(count);
    file_->read_at(taken_ + from_memory - memory_.size(), bytes.data() + from_memory, count - from_memory);
  }
  return bytes;
}

std::string Spool::take(Bytes most) {
  std::string bytes = peek(most);
  taken_ += bytes.size();
  if (size() == 0) clear();
  return bytes;
}

void Spool::clear() {
  std::string().swap(memory_);
  file_.reset();
  room_.clear();
  file_bytes_ = 0;
  taken_ = 0;
  if (std::exchange(has_loan_, false)) loan_.release();
}

}  // namespace quire::server
