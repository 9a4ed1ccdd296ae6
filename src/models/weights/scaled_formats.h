#pragma once

#include <memory>
#include <vector>

#include "models/weights/stored_tensor.h"

// Matrices that safetensors files keep as one tensor of small numbers and another of their scales. With null tensors
// they have no data. Reading refuses a value that weights of `precision` cannot hold.
namespace quire::models {

using SharedTensor = std::shared_ptr<const StoredTensor>;

// The side of the squares that share a scale.
inline constexpr int kFloat8Block = 128;

// E4M3 values. `scales` has one for all of them, or one for each square, row by row.
accel::Matrix float8_matrix(const SharedTensor& values, std::vector<float> scales, int rows, int columns,
                            execution::Precision precision);

// Groups of 32 E2M1 values, two neighbours to a byte, and a power of two for each group.
accel::Matrix mxfp4_matrix(const SharedTensor& blocks, const SharedTensor& scales, int rows, int columns,
                           execution::Precision precision);

}  // namespace quire::models
