#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/ledger.h"

namespace quire::server {

// The room that one temporary file takes of the bound on all of them.
class SpoolRoom {
 public:
  explicit SpoolRoom(std::shared_ptr<Ledger> ledger) : ledger_(ledger), lease_(std::move(ledger), Account::spools) {}

  // Throws `too_large` for a file that could never fit.
  void check(Bytes file_bytes) const;
  // Before the file grows. Throws `busy`, too, when other clients have the room.
  void grow(Bytes more);
  void clear();

 private:
  const std::shared_ptr<Ledger> ledger_;
  Lease lease_;
  Bytes file_bytes_ = 0;
};

// A queue of bytes that holds little memory. A few kilobytes are its own, it borrows some more while clients have
// plenty, and the rest waits in a temporary file. So a slow client keeps nothing that a request waits for.
class Spool {
 public:
  explicit Spool(const std::shared_ptr<Ledger>& ledger)
      : ledger_(ledger), loan_(ledger, Account::clients), room_(ledger) {}

  Bytes size() const { return memory_.size() + file_bytes_ - taken_; }
  void append(std::string_view bytes);
  // The first `most` bytes, or all if there are fewer.
  std::string peek(Bytes most) const;
  std::string take(Bytes most);
  void clear();

 private:
  static constexpr Bytes kOwnBytes = 8 * kKiB;
  static constexpr Bytes kLoanBytes = 128 * kKiB;

  const std::shared_ptr<Ledger> ledger_;
  Lease loan_;
  bool has_loan_ = false;
  SpoolRoom room_;
  std::string memory_;
  std::optional<File> file_;  // follows memory_
  Bytes file_bytes_ = 0;
  Bytes taken_ = 0;
};

}  // namespace quire::server
