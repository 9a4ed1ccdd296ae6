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

  void spend(std::size_t steps) {
    if (steps > steps_left_) reject("it is too complex: simplify its 'pattern', 'anyOf' or 'allOf' keywords");
    steps_left_ -= steps;
  }

  // Memory that may last as long as the finished rules.
  void keep(Bytes bytes) {
    kept_ += bytes;
    cover();
  }
  Bytes kept_bytes() const { return kept_; }

  // Memory that one pattern needs while it compiles, and that the next can use again.
  void borrow(Bytes bytes) {
    borrowed_ += bytes;
    cover();
  }
  void return_borrowed() { borrowed_ = 0; }

 private:
  // A quarter at a time, since a request that has to wait for memory compiles again.
  void cover() {
    for (; reserve_ && kept_ + borrowed_ > covered_; covered_ += covered_ / 4) reserve_(covered_ / 4);
  }

  Reserver reserve_;
  std::size_t steps_left_ = 2'000'000;
  Bytes kept_ = 0;
  Bytes borrowed_ = 0;
  Bytes covered_ = kMiB;  // any request has this much for its masks, which come later
};

}  // namespace quire::text::schema
