#pragma once

#include "accel/options.h"
#include "accel/thread_pool.h"

namespace quire::benches {

// What all of a pool's threads reach together, each second. Zero where this processor has no loop for it.
struct Peaks {
  double int8_products = 0;
  double fp32_products = 0;
  double bytes_read = 0;
};

// The portable kernels have no instructions of their own, so they are held against the processor's fastest set.
Peaks measure_peaks(accel::ThreadPool& pool, accel::Isa isa);

double read_bandwidth(accel::ThreadPool& pool);

}  // namespace quire::benches
