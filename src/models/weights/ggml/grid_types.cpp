#include "models/weights/ggml/grid_types.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace quire::models::ggml {
namespace {

using accel::GridBlock;
using accel::GridCodes;
using accel::GridScales;
using accel::kGridGroup;
using accel::kGroupsPerBlock;

// The loops below move eight codes at a time.
constexpr std::uint64_t kLowBitOfBytes = 0x0101010101010101;

// Sets kCount codes to the nibbles of as many bytes at `shift`.
template <int kCount>
void take_nibbles(Block bytes, int shift, std::uint8_t* codes) {
  for (int at = 0; at < kCount; at += 8) {
    const std::uint64_t eight = field_at<std::uint64_t>(bytes + at) >> shift & 15 * kLowBitOfBytes;
    std::memcpy(codes + at, &eight, sizeof eight);
  }
}

// Puts the bits under `mask` at `shift` of each of a group's bytes above the nibbles of its codes.
void add_high_bits(Block bytes, int shift, std::uint64_t mask, std::uint8_t* codes) {
  for (int at = 0; at < kGridGroup; at += 8) {
    const std::uint64_t high = field_at<std::uint64_t>(bytes + at) >> shift & mask * kLowBitOfBytes;
    const std::uint64_t eight = field_at<std::uint64_t>(codes + at) | high << 4;
    std::memcpy(codes + at, &eight, sizeof eight);
  }
}

// Byte j of 16 holds codes j and j + 16.
void take_group_of_nibbles(Block bytes, std::uint8_t* codes) {
  take_nibbles<kGridGroup / 2>(bytes, 0, codes);
  take_nibbles<kGridGroup / 2>(bytes, 4, codes + kGridGroup / 2);
}

// Q4_0 and IQ4_NL: a half, and 16 bytes of nibbles.
void read_q4_0(Block stored, std::ptrdiff_t group, GridBlock& block) {
  block.halves[group] = field_at<std::uint16_t>(stored);
  take_group_of_nibbles(stored + 2, block.codes + group * kGridGroup);
}

// A half, a word of fifth bits, and 16 bytes of nibbles.
void read_q5_0(Block stored, std::ptrdiff_t group, GridBlock& block) {
  std::uint8_t* codes = block.codes + group * kGridGroup;
  block.halves[group] = field_at<std::uint16_t>(stored);
  take_group_of_nibbles(stored + 6, codes);
  const auto fifth_bits = field_at<std::uint32_t>(stored + 2);
  for (int at = 0; at < kGridGroup; ++at) codes[at] |= (fifth_bits >> at & 1) << 4;
}

// A half, and 32 signed bytes.
void read_q8_0(Block stored, std::ptrdiff_t group, GridBlock& block) {
  block.halves[group] = field_at<std::uint16_t>(stored);
  std::memcpy(block.codes + group * kGridGroup, stored + 2, kGridGroup);
}

// An exponent, and 16 bytes of nibbles.
void read_mxfp4(Block stored, std::ptrdiff_t group, GridBlock& block) {
  block.scales[group] = field_at<std::int8_t>(stored);
  take_group_of_nibbles(stored + 1, block.codes + group * kGridGroup);
}

// Q4_K and Q5_K start with two halves and 12 bytes. The first eight of those hold four scales and four minimums, and
// lend their top bits to the others, whose nibbles are in the last four.
void read_scales_and_nibbles(Block stored, Block nibbles, GridBlock& block) {
  std::memcpy(block.halves, stored, 2 * sizeof(std::uint16_t));
  const Block packed = stored + 4;
  for (int group = 0; group < 4; ++group) {
    block.scales[group] = static_cast<std::int8_t>(packed[group] & 63);
    block.minimums[group] = packed[4 + group] & 63;
    block.scales[4 + group] = static_cast<std::int8_t>((packed[8 + group] & 15) | packed[group] >> 6 << 4);
    block.minimums[4 + group] = packed[8 + group] >> 4 | packed[4 + group] >> 6 << 4;
  }
  for (std::ptrdiff_t group = 0; group < kGroupsPerBlock; ++group) {
    take_nibbles<kGridGroup>(nibbles + group / 2 * kGridGroup, group % 2 == 0 ? 0 : 4,
                             block.codes + group * kGridGroup);
  }
}

void read_q4_k(Block stored, std::ptrdiff_t /*group*/, GridBlock& block) {
  read_scales_and_nibbles(stored, stored + 16, block);
}

// 32 bytes of fifth bits come before the nibbles.
void read_q5_k(Block stored, std::ptrdiff_t /*group*/, GridBlock& block) {
  read_scales_and_nibbles(stored, stored + 48, block);
  for (int group = 0; group < kGroupsPerBlock; ++group) {
    add_high_bits(stored + 16, group, 1, block.codes + std::ptrdiff_t{group} * kGridGroup);
  }
}

// 128 bytes of nibbles, 64 of high bits, 16 scales and a half. Each half of the block has its own share of the first
// two.
void read_q6_k(Block stored, std::ptrdiff_t /*group*/, GridBlock& block) {
  for (std::ptrdiff_t group = 0; group < kGroupsPerBlock; ++group) {
    std::uint8_t* codes = block.codes + group * kGridGroup;
    const auto in_half = static_cast<int>(group % 4);
    take_nibbles<kGridGroup>(stored + group / 4 * 64 + group % 2 * kGridGroup, in_half / 2 * 4, codes);
    add_high_bits(stored + 128 + group / 4 * kGridGroup, 2 * in_half, 3, codes);
  }
  std::memcpy(block.scales, stored + 192, sizeof block.scales);
  block.halves[0] = field_at<std::uint16_t>(stored + 208);
}

// A half, the scales' two high bits and then their nibbles, and 16 bytes of nibbles for each group.
void read_iq4_xs(Block stored, std::ptrdiff_t /*group*/, GridBlock& block) {
  block.halves[0] = field_at<std::uint16_t>(stored);
  for (int group = 0; group < kGroupsPerBlock; ++group) {
    const int scale = packed_field(stored + 4, group, 4) | packed_field(stored + 2, group, 2) << 4;
    block.scales[group] = static_cast<std::int8_t>(scale - 32);
    take_group_of_nibbles(stored + 8 + std::ptrdiff_t{16} * group, block.codes + std::ptrdiff_t{group} * kGridGroup);
  }
}

constexpr GridType kGridTypes[]{
    {"Q4_0", {GridCodes::bits4, GridScales::half}, read_q4_0},
    {"Q5_0", {GridCodes::bits5, GridScales::half}, read_q5_0},
    {"Q8_0", {GridCodes::bits8, GridScales::half}, read_q8_0},
    {"Q4_K", {GridCodes::bits4, GridScales::two_level_with_minimum}, read_q4_k},
    {"Q5_K", {GridCodes::bits5, GridScales::two_level_with_minimum}, read_q5_k},
    {"Q6_K", {GridCodes::bits6, GridScales::two_level}, read_q6_k},
    {"IQ4_NL", {GridCodes::nonlinear4, GridScales::half}, read_q4_0},
    {"IQ4_XS", {GridCodes::nonlinear4, GridScales::two_level}, read_iq4_xs},
    {"MXFP4", {GridCodes::float4, GridScales::exponent}, read_mxfp4},
};

float scale_at(GridScales kind, const GridBlock& block, int index) {
  if (kind == GridScales::half) return from_half(block.halves[index]);
  if (kind == GridScales::exponent) return std::ldexp(1.F, static_cast<std::uint8_t>(block.scales[index]) - 128);
  return from_half(block.halves[0]) * static_cast<float>(block.scales[index]);
}

}  // namespace

const GridType* find_grid_type(std::string_view name) {
  const GridType* found = std::ranges::find(kGridTypes, name, &GridType::name);
  return found == std::end(kGridTypes) ? nullptr : found;
}

void grid_values(accel::GridFormat format, const GridBlock& block, int groups, float* values) {
  // In runs of a fixed length, which the compiler turns into vector instructions.
  constexpr int kRun = kGridGroup / 2;
  const bool has_minimum = format.scales == GridScales::two_level_with_minimum;
  const int middle = has_minimum ? 0 : middle_code(format.codes);
  for (int run = 0; run < 2 * groups; ++run, values += kRun) {
    std::int8_t levels[kRun];
    std::memcpy(levels, block.codes + std::ptrdiff_t{run} * kRun, kRun);
    if (format.codes == GridCodes::nonlinear4 || format.codes == GridCodes::float4) {
      const std::int8_t* table = format.codes == GridCodes::float4 ? accel::kFloat4Levels : accel::kNonlinearLevels;
      for (std::int8_t& level : levels) level = table[level];
    } else if (format.codes != GridCodes::bits8) {
      for (std::int8_t& level : levels) level = static_cast<std::int8_t>(level - middle);
    }
    const float scale = scale_at(format.scales, block, format.codes == GridCodes::bits6 ? run : run / 2);
    const int group = run / 2;
    const float minimum = has_minimum ? from_half(block.halves[1]) * static_cast<float>(block.minimums[group]) : 0;
    for (int at = 0; at < kRun; ++at) values[at] = scale * static_cast<float>(levels[at]) - minimum;
  }
}

bool has_sound_scales(accel::GridFormat format, const GridBlock& block, int groups) {
  if (format.scales == GridScales::exponent) {
    constexpr int kLargestExponent = 128 + 46;
    const auto is_sound = [](std::int8_t stored) { return static_cast<std::uint8_t>(stored) <= kLargestExponent; };
    return std::ranges::all_of(std::span(block.scales, groups), is_sound);
  }
  const int halves = format.scales == GridScales::half ? groups : format.scales == GridScales::two_level ? 1 : 2;
  return std::ranges::all_of(std::span(block.halves, halves),
                             [](std::uint16_t half) { return std::isfinite(from_half(half)); });
}

}  // namespace quire::models::ggml
