#pragma once

#include <functional>

#include "accel/backend.h"

namespace quire::models {

// A matrix of `rows` rows, each of which is row stored_row(row) of `stored`.
accel::Matrix select_rows(const accel::Matrix& stored, int rows, const std::function<int(int row)>& stored_row);

}  // namespace quire::models
