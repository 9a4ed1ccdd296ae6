#include "models/weights/ggml/other_types.h"

#include <array>
#include <cmath>
#include <map>

#include "accel/grid.h"
#include "models/weights/ggml/lattices.h"

// Each comment lists a block's fields in order. Products are grouped as the format's own decoder groups them.
namespace quire::models::ggml {
namespace {

constexpr int kSuperBlock = 256;

float as_float(int number) { return static_cast<float>(number); }

// A scale, a minimum, 16 bytes of nibbles.
void decode_q4_1(Block stored, float* values) {
  for (int at = 0; at < 32; ++at)
    values[at] = half_at(stored) * as_float(sliced_field(stored + 4, at, 4, 16)) + half_at(stored + 2);
}

// A scale, a minimum, 4 bytes of fifth bits, 16 bytes of nibbles.
void decode_q5_1(Block stored, float* values) {
  for (int at = 0; at < 32; ++at) {
    const int code = sliced_field(stored + 8, at, 4, 16) | packed_field(stored + 4, at, 1) << 4;
    values[at] = half_at(stored) * as_float(code) + half_at(stored + 2);
  }
}

// A scale, and 128 signs.
void decode_q1_0(Block stored, float* values) {
  const float scale = half_at(stored);
  for (int at = 0; at < 128; ++at) values[at] = packed_field(stored + 2, at, 1) != 0 ? scale : -scale;
}

// 16 bytes of a scale and a minimum, 64 bytes of codes, and the halves that multiply those two.
void decode_q2_k(Block stored, float* values) {
  const float scale = half_at(stored + 80);
  const float minimum = half_at(stored + 82);
  for (int at = 0; at < kSuperBlock; ++at) {
    const int both = stored[at / 16];
    values[at] =
        scale * as_float(both & 15) * as_float(sliced_field(stored + 16, at, 2, 32)) - minimum * as_float(both >> 4);
  }
}

// 32 bytes of high bits, 64 of low bits, 8 of the scales' nibbles, 4 of their high bits, a half.
void decode_q3_k(Block stored, float* values) {
  for (int run = 0; run < 16; ++run) {
    const int code = sliced_field(stored + 96, run, 4, 8) | sliced_field(stored + 104, run, 2, 4) << 4;
    const float scale = half_at(stored + 108) * as_float(code - 32);
    for (int at = 16 * run; at < 16 * (run + 1); ++at) {
      values[at] = scale * as_float((sliced_field(stored + 32, at, 2, 32) | sliced_field(stored, at, 1, 32) << 2) - 4);
    }
  }
}

// A float, 256 signed bytes, and sums that are not needed.
void decode_q8_k(Block stored, float* values) {
  for (int at = 0; at < kSuperBlock; ++at)
    values[at] = field_at<float>(stored) * as_float(field_at<std::int8_t>(stored + 4 + at));
}

// Runs of 32, 16 and 4 bytes, each a fraction of five, five and four ternary digits. Then a half.
void decode_tq1_0(Block stored, float* values) {
  const float scale = half_at(stored + 52);
  for (const auto& [width, digits] : {std::pair(32, 5), std::pair(16, 5), std::pair(4, 4)}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int at = 0; at < width; ++at) values[at] = scale * as_float((stored[at] * power % 256 * 3 >> 8) - 1);
      values += width;
    }
    stored += width;
  }
}

// 64 bytes of codes, a half.
void decode_tq2_0(Block stored, float* values) {
  const float scale = half_at(stored + 64);
  for (int at = 0; at < kSuperBlock; ++at) values[at] = scale * as_float(sliced_field(stored, at, 2, 32) - 1);
}

// Four scales as unsigned E4M3 floats, and 8 bytes of nibbles for each.
void decode_nvfp4(Block stored, float* values) {
  constexpr int kNotANumber = 0x7f;
  for (int run = 0; run < 4; ++run) {
    const int exponent = stored[run] >> 3 & 15;
    const int mantissa = stored[run] & 7;
    // Halved, since the levels are doubled.
    const float stated =
        exponent == 0 ? std::ldexp(as_float(mantissa), -10) : std::ldexp(as_float(8 + mantissa), exponent - 11);
    const float scale = stored[run] == kNotANumber ? 0 : stated;
    for (int at = 16 * run; at < 16 * (run + 1); ++at)
      values[at] = scale * as_float(accel::kFloat4Levels[sliced_field(stored + 4, at, 4, 8)]);
  }
}

// The types below store each eight values as one or two points of a lattice.
constexpr int kOctets = kSuperBlock / 8;
using Octet = std::array<int, 8>;

template <std::size_t kLevels>
void put_point(int point, const std::array<int, kLevels>& levels, int* magnitudes, int count) {
  for (int at = 0; at < count; ++at, point /= static_cast<int>(kLevels)) magnitudes[at] = levels[point % kLevels];
}

Octet two_bit_point(int point) {
  Octet magnitudes{};
  put_point(point, std::array{8, 25, 43}, magnitudes.data(), 8);
  return magnitudes;
}

Octet three_bit_points(int first, int second, const std::array<int, 8>& levels) {
  Octet magnitudes{};
  put_point(first, levels, magnitudes.data(), 4);
  put_point(second, levels, magnitudes.data() + 4, 4);
  return magnitudes;
}

// Seven signs are stored, and the eighth makes the negative ones even in number.
unsigned with_parity(unsigned signs) { return (signs & 127) | (std::popcount(signs & 127) & 1) << 7; }

void put_signed(float scale, const Octet& magnitudes, unsigned signs, float* values) {
  for (int at = 0; at < 8; ++at) values[at] = scale * as_float(magnitudes[at]) * ((signs >> at & 1) != 0 ? -1.F : 1.F);
}

float nibble_scale(Block stored, unsigned nibble, float unit) {
  return half_at(stored) * (0.5F + static_cast<float>(nibble)) * unit;
}

// A half. Then for each 32 values, four points and a word of 4 x 7 signs and a scale.
void decode_iq2_xxs(Block stored, float* values) {
  for (std::ptrdiff_t octet = 0; octet < kOctets; ++octet) {
    const Block group = stored + 2 + octet / 4 * 8;
    const auto word = field_at<std::uint32_t>(group + 4);
    put_signed(nibble_scale(stored, word >> 28, 0.25F), two_bit_point(kIq2XxsLattice[group[octet % 4]]),
               with_parity(word >> octet % 4 * 7), values + 8 * octet);
  }
}

// A half, 32 times 9 bits of point and 7 of signs, 16 scales.
void decode_iq2_xs(Block stored, float* values) {
  for (int octet = 0; octet < kOctets; ++octet, values += 8) {
    const auto entry = field_at<std::uint16_t>(stored + 2 + std::ptrdiff_t{2} * octet);
    put_signed(nibble_scale(stored, packed_field(stored + 66, octet / 2, 4), 0.25F),
               two_bit_point(kIq2XsLattice[entry & 511]), with_parity(entry >> 9), values);
  }
}

// A half, 32 points, 32 bytes of signs, the points' two high bits, 16 scales.
void decode_iq2_s(Block stored, float* values) {
  for (int octet = 0; octet < kOctets; ++octet, values += 8) {
    const int point = stored[2 + octet] | packed_field(stored + 66, octet, 2) << 8;
    put_signed(nibble_scale(stored, packed_field(stored + 74, octet / 2, 4), 0.25F), two_bit_point(kIq2SLattice[point]),
               stored[34 + octet], values);
  }
}

// A half, 64 points, and for each 32 values a word of 4 x 7 signs and a scale.
void decode_iq3_xxs(Block stored, float* values) {
  for (std::ptrdiff_t octet = 0; octet < kOctets; ++octet) {
    const auto word = field_at<std::uint32_t>(stored + 66 + octet / 4 * 4);
    const Octet magnitudes = three_bit_points(kIq3XxsLattice[stored[2 + 2 * octet]],
                                              kIq3XxsLattice[stored[3 + 2 * octet]], {4, 12, 20, 28, 36, 44, 52, 62});
    put_signed(nibble_scale(stored, word >> 28, 0.5F), magnitudes, with_parity(word >> octet % 4 * 7),
               values + 8 * octet);
  }
}

// A half, 64 points, their ninth bits, 32 bytes of signs, 8 scales.
void decode_iq3_s(Block stored, float* values) {
  const auto point = [&](int index) {
    return kIq3SLattice[stored[2 + index] | packed_field(stored + 66, index, 1) << 8];
  };
  for (int octet = 0; octet < kOctets; ++octet, values += 8) {
    const float scale = half_at(stored) * as_float(1 + 2 * packed_field(stored + 106, octet / 4, 4));
    put_signed(scale, three_bit_points(point(2 * octet), point(2 * octet + 1), {1, 3, 5, 7, 9, 11, 13, 15}),
               stored[74 + octet], values);
  }
}

void put_ternary(float scale, int point, bool shifts_down, float* values) {
  Octet levels{};
  put_point(kIq1Lattice[point], std::array{-1, 0, 1}, levels.data(), 8);
  for (int at = 0; at < 8; ++at) values[at] = scale * (as_float(levels[at]) + (shifts_down ? -0.125F : 0.125F));
}

// A half, 32 points, and for each 32 values 16 bits: 4 x 3 high bits of points, 3 of a scale, and a shift.
void decode_iq1_s(Block stored, float* values) {
  for (std::ptrdiff_t octet = 0; octet < kOctets; ++octet) {
    const int word = field_at<std::uint16_t>(stored + 34 + octet / 4 * 2);
    const int point = stored[2 + octet] | (word >> octet % 4 * 3 & 7) << 8;
    put_ternary(half_at(stored) * as_float(2 * (word >> 12 & 7) + 1), point, word >> 15 != 0, values + 8 * octet);
  }
}

// 32 points, a nibble for each of 3 high bits and a shift, and four times 16 bits: 4 x 3 of scales, and 4 of the half.
void decode_iq1_m(Block stored, float* values) {
  const auto words = field_at<std::array<std::uint16_t, 4>>(stored + 48);
  const float scale = from_half(words[0] >> 12 | words[1] >> 12 << 4 | words[2] >> 12 << 8 | words[3] >> 12 << 12);
  for (int octet = 0; octet < kOctets; ++octet, values += 8) {
    const int nibble = packed_field(stored + 32, octet, 4);
    const int code = words[octet / 8] >> octet / 2 % 4 * 3 & 7;
    put_ternary(scale * as_float(2 * code + 1), stored[octet] | (nibble & 7) << 8, nibble >> 3 != 0, values);
  }
}

}  // namespace

DecodeBlock find_block_decoder(std::string_view name) {
  static const std::map<std::string_view, DecodeBlock> kDecoders{
      {"Q4_1", decode_q4_1},       {"Q5_1", decode_q5_1},       {"Q1_0", decode_q1_0},     {"Q2_K", decode_q2_k},
      {"Q3_K", decode_q3_k},       {"Q8_K", decode_q8_k},       {"TQ1_0", decode_tq1_0},   {"TQ2_0", decode_tq2_0},
      {"NVFP4", decode_nvfp4},     {"IQ2_XXS", decode_iq2_xxs}, {"IQ2_XS", decode_iq2_xs}, {"IQ2_S", decode_iq2_s},
      {"IQ3_XXS", decode_iq3_xxs}, {"IQ3_S", decode_iq3_s},     {"IQ1_S", decode_iq1_s},   {"IQ1_M", decode_iq1_m}};
  const auto found = kDecoders.find(name);
  return found == kDecoders.end() ? nullptr : found->second;
}

}  // namespace quire::models::ggml
