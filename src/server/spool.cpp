#include "server/spool.h"

#include <algorithm>

namespace quire::server {

void Spool::append(std::string_view bytes) {
  if (!file_) {
    const Bytes wanted = memory_.size() + bytes.size();
    if (wanted > kOwnBytes && wanted <= kLoanBytes && !has_loan_ && loans_.try_take(kLoanBytes)) {
      has_loan_ = true;
      memory_.reserve(kLoanBytes);
    }
    if (wanted <= (has_loan_ ? kLoanBytes : kOwnBytes)) {
      memory_ += bytes;
      return;
    }
    file_ = File::temporary();
  }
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
  file_bytes_ = taken_ = 0;
  if (std::exchange(has_loan_, false)) loans_.give_back(kLoanBytes);
}

}  // namespace quire::server
