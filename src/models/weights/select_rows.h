#pragma once

#include <functional>

#include "accel/backend.h"

namespace quire::models {

// A matrix of `rows` rows, each of which is row stored_row(row) of `stored`.
accel::Matrix select_rows(const accel::Matrix& stored, int rows, const std::function<int(int row)>& stored_row);

// Rows [first, first + rows) of `stored`.
accel::Matrix slice_rows(const accel::Matrix& stored, int first, int rows);
// The same as the first, for a matrix with its bias.
accel::Projection select_outputs(const accel::Projection& stored, int outputs,
                                 const std::function<int(int row)>& stored_row);
accel::Projection slice_outputs(const accel::Projection& stored, int first, int outputs);

}  // namespace quire::models
