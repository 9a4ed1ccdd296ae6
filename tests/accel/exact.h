#pragma once

#include <span>
#include <vector>

#include "accel/suite.h"

// The operations' definitions, in double precision.
namespace quire::accel::suite {

std::vector<double> exact_norm(const Norm& norm, std::span<const double> values);
double exact_activation(Activation activation, double x);

struct Attended {
  std::vector<double> weights;
  std::vector<double> output;
};

// One query over the first `count` rows of one head's keys and values.
Attended exact_attention(std::span<const double> query, const Exact& keys, const Exact& values, int count,
                         double scale);

// One head's columns of every row.
Exact head_of(const Table& table, int head, int head_size);

}  // namespace quire::accel::suite
