#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "accel/backend.h"

namespace quire::benches {

// One operation, ready to be called again and again, and what a call must do at the least.
struct Operation {
  // Successive calls take successive copies of the weights or the cache, as a model's layers do.
  std::function<void(std::int64_t call)> run;
  double int8_products = 0;
  double fp32_products = 0;
  double bytes_read = 0;  // of weights or cached K/V
};

// Cases that share one set-up, and differ in their rows.
struct Family {
  std::string name;
  std::vector<int> rows;
  std::function<std::function<Operation(int rows)>(accel::Backend& backend)> set_up;
};

std::vector<Family> kernel_families();

}  // namespace quire::benches
