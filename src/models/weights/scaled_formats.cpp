#include "models/weights/scaled_formats.h"

#include <array>
#include <cmath>

#include "base/error.h"

namespace quire::models {
namespace {

[[noreturn]] void refuse_damaged_row(const StoredTensor& tensor, int row) {
  reject("{}: row {} of the tensor {} holds a NaN or an absurd scale, so the checkpoint is damaged",
         tensor.file()->file().name(), row, tensor.name());
}

// A sign, four bits of exponent and three of fraction. It has no infinity, and all ones is NaN.
std::array<float, 256> float8_values() {
  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> 3;
    const int fraction = code & 7;
    values[code] = exponent == 0 ? std::ldexp(static_cast<float>(fraction), -9)
                                 : std::ldexp(static_cast<float>(8 + fraction), exponent - 10);
    values[code + 128] = -values[code];
  }
  return values;
}

constexpr accel::GridFormat kMxfp4{accel::GridCodes::float4, accel::GridScales::exponent};

// Calls visit(block, groups) for each block of the rows, in order.
template <typename Visit>
void read_mxfp4_rows(const StoredTensor& blocks, const StoredTensor& scales, int first_row, int rows, int columns,
                     const Visit& visit) {
  const Bytes groups = columns / accel::kGridGroup;
  std::vector<std::uint8_t> pairs(Bytes(rows) * columns / 2);
  std::vector<std::int8_t> exponents(rows * groups);
  blocks.read_bytes(Bytes(first_row) * columns / 2, std::as_writable_bytes(std::span(pairs)));
  scales.read_bytes(first_row * groups, std::as_writable_bytes(std::span(exponents)));
  accel::GridBlock block{};
  for (int row = 0; row < rows; ++row) {
    for (int at = 0; at < columns; at += accel::kGridBlock) {
      const int values = std::min(accel::kGridBlock, columns - at);
      const Bytes first = Bytes(row) * columns + at;
      for (int index = 0; index < values; ++index)
        block.codes[index] = pairs[(first + index) / 2] >> (index % 2 * 4) & 15;
      std::copy_n(&exponents[first / accel::kGridGroup], values / accel::kGridGroup, block.scales);
      if (!ggml::has_sound_scales(kMxfp4, block, values / accel::kGridGroup))
        refuse_damaged_row(scales, first_row + row);
      visit(block, values / accel::kGridGroup);
    }
  }
}

}  // namespace

accel::Matrix float8_matrix(const SharedTensor& values, std::vector<float> scales, int rows, int columns,
                            execution::Precision precision) {
  accel::Matrix matrix{.rows = rows, .columns = columns};
  if (!values) return matrix;
  matrix.read = [values, scales = std::move(scales), columns, precision](int first, int count, float* out) {
    const std::span<const float> all(out, Bytes(count) * columns);
    static const std::array<float, 256> kValues = float8_values();
    std::vector<std::uint8_t> codes(all.size());
    values->read_bytes(Bytes(first) * columns, std::as_writable_bytes(std::span(codes)));
    const std::uint8_t* code = codes.data();
    for (int row = first; row < first + count; ++row) {
      const int first_square = row / kFloat8Block * divide_up(columns, kFloat8Block);
      for (int column = 0; column < columns; ++column, ++code, ++out) {
        if ((*code & 127) == 127) refuse_damaged_row(*values, row);
        *out = kValues[*code] * scales[scales.size() == 1 ? 0 : first_square + column / kFloat8Block];
      }
    }
    values->check_values(Bytes(first) * columns, all, precision);
  };
  return matrix;
}

accel::Matrix mxfp4_matrix(const SharedTensor& blocks, const SharedTensor& scales, int rows, int columns,
                           execution::Precision precision) {
  accel::Matrix matrix{.rows = rows, .columns = columns, .quantized = true, .grid = kMxfp4};
  if (!blocks) return matrix;
  matrix.read = [=](int first, int count, float* out) {
    const std::span<const float> all(out, Bytes(count) * columns);
    read_mxfp4_rows(*blocks, *scales, first, count, columns, [&](const accel::GridBlock& block, int groups) {
      ggml::grid_values(kMxfp4, block, groups, out);
      out += groups * accel::kGridGroup;
    });
    blocks->check_values(Bytes(first) * columns, all, precision);
  };
  matrix.read_grid = [=](int first, int count, accel::GridBlock* out) {
    read_mxfp4_rows(*blocks, *scales, first, count, columns, [&](const accel::GridBlock& block, int /*groups*/) {
      *out = block;
      ++out;
    });
  };
  return matrix;
}

}  // namespace quire::models
