#pragma once

#include <vector>

#include "accel/cpu/kernels.h"
#include "accel/thread_pool.h"
#include "accel/vector_math.h"
#include "base/pages.h"

namespace quire::accel::cpu {

// What every CPU operation runs on: the kernels, the threads, and scratch that only grows.
class Workers {
 public:
  Workers(const Kernels& chosen, int count) : kernels(chosen), math(chosen), pool(count), own_(count) {}

  const Kernels& kernels;
  const VectorMath math;
  ThreadPool pool;

  // Each call may move the memory that the one before it gave.
  std::byte* shared_scratch(Bytes bytes) { return at_least(shared_, bytes); }
  std::byte* own_scratch(int thread, Bytes bytes) { return at_least(own_[thread], bytes); }

 private:
  static std::byte* at_least(Pages& pages, Bytes bytes) {
    // Pages that are never touched cost nothing, so grow by a lot.
    if (pages.bytes() < bytes) pages = Pages(2 * bytes);
    return pages.data();
  }

  Pages shared_;
  std::vector<Pages> own_;
};

}  // namespace quire::accel::cpu
