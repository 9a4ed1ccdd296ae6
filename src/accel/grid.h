#pragma once

#include <cstdint>

// Weights that were quantised before quire saw them. Each is scale x level - minimum, where a group of consecutive
// inputs shares the scale and the minimum, and a code of a few bits picks the level. That is their grid.
namespace quire::accel {

inline constexpr int kGridGroup = 32;   // inputs; six-bit codes have a scale for each half of it
inline constexpr int kGridBlock = 256;  // inputs whose groups share a second level of scale
inline constexpr int kGroupsPerBlock = kGridBlock / kGridGroup;

enum class GridCodes {
  bits4,
  bits5,
  bits6,
  bits8,       // signed
  nonlinear4,  // an index of kNonlinearLevels
  float4,      // an index of kFloat4Levels
};

enum class GridScales {
  half,                    // an fp16 for each group
  exponent,                // a byte e for each group, which means 2^(e - 128)
  two_level,               // the block's fp16 times each group's int8
  two_level_with_minimum,  // the same with 6 bits, and a second such product for the minimum
};

struct GridFormat {
  GridCodes codes;
  GridScales scales;

  bool operator==(const GridFormat&) const = default;
};

inline constexpr std::int8_t kNonlinearLevels[16]{-127, -104, -83, -65, -49, -35, -22, -10,
                                                  1,    13,   25,  38,  53,  69,  89,  113};
// Twice the values of the E2M1 float.
inline constexpr std::int8_t kFloat4Levels[16]{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// The middle of the range of unsigned codes. Without a minimum, a level is its code less this.
constexpr int middle_code(GridCodes codes) {
  return codes == GridCodes::bits4 ? 8 : codes == GridCodes::bits6 ? 32 : 16;
}

constexpr int scales_per_block(GridCodes codes) { return kGroupsPerBlock * (codes == GridCodes::bits6 ? 2 : 1); }

// kGridBlock inputs of one output. A row's last block may have fewer groups.
struct GridBlock {
  std::uint8_t codes[kGridBlock];
  std::uint16_t halves[kGroupsPerBlock];  // one for each group, or the block's scale and then its minimum
  std::int8_t scales[2 * kGroupsPerBlock];
  std::uint8_t minimums[kGroupsPerBlock];
};

}  // namespace quire::accel
