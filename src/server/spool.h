#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "server/allowance.h"

namespace quire::server {

// A queue of bytes that holds little memory. A few kilobytes are its own, it borrows some more while `loans` has them,
// and the rest waits on disk. So a slow client keeps nothing that another request needs.
class Spool {
 public:
  explicit Spool(Allowance& loans) : loans_(loans) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool() { clear(); }

  Bytes size() const { return memory_.size() + file_bytes_ - taken_; }
  void append(std::string_view bytes);
  // The first `most` bytes, or all if there are fewer.
  std::string peek(Bytes most) const;
  std::string take(Bytes most);
  void clear();

 private:
  static constexpr Bytes kOwnBytes = 8 * kKiB;
  static constexpr Bytes kLoanBytes = 128 * kKiB;

  Allowance& loans_;
  bool has_loan_ = false;
  std::string memory_;
  std::optional<File> file_;  // follows memory_
  Bytes file_bytes_ = 0;
  Bytes taken_ = 0;
};

}  // namespace quire::server
