#include "accel/grids.h"

#include <algorithm>
#include <cmath>

namespace quire::accel::suite {
namespace {

// Of a normal number.
float half_value(std::uint16_t half) {
  const float magnitude = std::ldexp(static_cast<float>(1024 + half % 1024), (half >> 10 & 31) - 25);
  return half >= 0x8000 ? -magnitude : magnitude;
}

// As grid.h defines it.
float grid_value(GridFormat format, const GridBlock& block, int at) {
  const int code = block.codes[at];
  const int group = at / kGridGroup;
  if (format.scales == GridScales::two_level_with_minimum) {
    return half_value(block.halves[0]) * static_cast<float>(block.scales[group] * code) -
           half_value(block.halves[1]) * static_cast<float>(block.minimums[group]);
  }
  const float level = format.codes == GridCodes::bits8        ? static_cast<float>(static_cast<std::int8_t>(code))
                      : format.codes == GridCodes::nonlinear4 ? static_cast<float>(kNonlinearLevels[code])
                      : format.codes == GridCodes::float4     ? static_cast<float>(kFloat4Levels[code])
                                                              : static_cast<float>(code - middle_code(format.codes));
  if (format.scales == GridScales::half) return half_value(block.halves[group]) * level;
  if (format.scales == GridScales::exponent)
    return std::ldexp(level, static_cast<std::uint8_t>(block.scales[group]) - 128);
  return half_value(block.halves[0]) *
         static_cast<float>(block.scales[format.codes == GridCodes::bits6 ? at / 16 : group]) * level;
}

}  // namespace

Matrix grid_matrix(GridFormat format, int rows, int columns, unsigned seed) {
  std::mt19937 random(seed);
  const int per_row = divide_up(columns, kGridBlock);
  const unsigned codes =
      format.codes == GridCodes::bits8
          ? 256
          : 2 * (format.codes == GridCodes::bits5 || format.codes == GridCodes::bits6 ? middle_code(format.codes) : 8);
  const unsigned lowest = format.codes == GridCodes::bits8 ? 128 : 0;
  const auto blocks = std::make_shared<std::vector<GridBlock>>(rows * per_row);
  Table values(rows, columns);
  for (int index = 0; index < rows * per_row; ++index) {
    GridBlock& block = (*blocks)[index];
    const int row = index / per_row;
    for (std::uint8_t& code : block.codes) code = (row == 0 ? lowest : row == 1 ? lowest - 1 : random()) % codes;
    for (std::uint16_t& half : block.halves) half = (random() & 0x87ff) | 0x2000;
    for (std::uint8_t& minimum : block.minimums) minimum = random() % 64;
    for (std::int8_t& scale : block.scales) {
      scale = static_cast<std::int8_t>(format.scales == GridScales::exponent
                                           ? 126 + random() % 4
                                           : random() % (format.scales == GridScales::two_level ? 256 : 64));
    }
    if (row < 2 && format.scales != GridScales::exponent)
      std::ranges::fill(block.scales, format.codes == GridCodes::bits6 ? -128 : 63);
    const int first = index % per_row * kGridBlock;
    for (int at = 0; at < std::min(kGridBlock, columns - first); ++at)
      values[row][first + at] = grid_value(format, block, at);
  }
  Matrix matrix = matrix_of(values);
  matrix.quantized = true;
  matrix.grid = format;
  matrix.read_grid = [blocks, per_row](int first, int count, GridBlock* out) {
    std::copy_n(blocks->begin() + std::ptrdiff_t{first} * per_row, count * per_row, out);
  };
  return matrix;
}

}  // namespace quire::accel::suite
