#pragma once

#include <cstddef>
#include <utility>

#include "base/error.h"
#include "base/reserver.h"

namespace quire::text::schema {

// What compiling one schema has cost, in time and in memory. Sizes include the allocator's share and spare capacity.
class Allowance {
 public:
  explicit Allowance(Reserver reserve = {}) : reserve_(std::move(reserve)) {}

  static constexpr std::size_t kMaxSteps = 2'000'000;

  // Memory that is needed only for as long as the loan lives.
  class Loan {
   public:
    explicit Loan(Allowance& allowance) : allowance_(allowance) {}
    Loan(const Loan&) = delete;
    ~Loan() { allowance_.borrowed_ -= bytes_; }

    void add(Bytes bytes) {
      bytes_ += bytes;
      allowance_.borrowed_ += bytes;
      allowance_.cover();
    }

   private:
    Allowance& allowance_;
    Bytes bytes_ = 0;
  };

  void spend(std::size_t steps) {
    if (steps > kMaxSteps - spent_) {
      reject("it is too complex: simplify its 'pattern', 'anyOf', 'oneOf' or 'allOf' keywords");
    }
    spent_ += steps;
  }
  std::size_t spent_steps() const { return spent_; }

  // Memory that may last as long as the finished rules.
  void keep(Bytes bytes) {
    kept_ += bytes;
    cover();
  }
  Bytes kept_bytes() const { return kept_; }

 private:
  // A quarter at a time, since a request that has to wait for memory compiles again.
  void cover() {
    for (; reserve_ && kept_ + borrowed_ > covered_; covered_ += covered_ / 4) reserve_(covered_ / 4);
  }

  Reserver reserve_;
  std::size_t spent_ = 0;
  Bytes kept_ = 0;
  Bytes borrowed_ = 0;
  Bytes covered_ = kMiB;  // any request has this much for its masks, which come later
};

}  // namespace quire::text::schema
