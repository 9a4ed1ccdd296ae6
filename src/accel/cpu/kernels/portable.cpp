// The kernels in the compiler's own vectors, for any processor. With four_lane_primitives.h, they also show what each
// set must define.

#include "accel/cpu/kernels.h"

namespace quire::accel::cpu {
namespace {

constexpr int kLanes = 4;
constexpr int kTileVectors = 2;       // across a register tile
constexpr int kIntegerTileRows = 3;   // down an int8 register tile
constexpr int kGridTileRows = 3;      // and down one for weights on a grid
constexpr int kInputOffset = 0;       // added to the input codes that dot_codes takes
constexpr int kWeightOffset = 0;      // and to the weight codes
constexpr bool kNarrowSums = false;   // whether dot_codes adds in 16 bits, which an add_narrow must then join
constexpr int kMaxProbability = 127;  // the largest code that dot_probabilities takes

#include "accel/cpu/kernels/types.h"

using Words [[gnu::vector_size(2 * kLanes)]] = std::int16_t;
using Codes [[gnu::vector_size(kLanes)]] = std::int8_t;
using Pairs [[gnu::vector_size(4 * kLanes)]] = std::int16_t;

// Adding it leaves no bits for a fraction, and the integer in the low ones.
constexpr float kRounder = 0x1.8p23F;

Floats fused(Floats a, Floats b, Floats c) { return a * b + c; }
// Both give `b` when `a` is not a number.
Floats larger(Floats a, Floats b) { return a > b ? a : b; }
Floats smaller(Floats a, Floats b) { return a < b ? a : b; }
Floats nearest(Floats x) { return (x + kRounder) - kRounder; }
Ints nearest_ints(Floats x) { return __builtin_convertvector(nearest(x), Ints); }
// The result must be a normal number.
Floats times_power_of_two(Floats x, Floats power) { return Floats(Ints(x) + nearest_ints(power) * (1 << 23)); }
Floats look_up(const float* sixteen, Ints index) {
  return Floats{sixteen[index[0]], sixteen[index[1]], sixteen[index[2]], sixteen[index[3]]};
}

// A half's bits, moved to a float's places, are its value times 2^-112, subnormals included.
Floats load_halves(const void* from) {
  const Ints half = __builtin_convertvector(load<Words>(from), Ints);
  const Ints magnitude = (half & 0x7fff) << 13;
  const Ints bits = (half & 0x7c00) == 0x7c00 ? magnitude | 0x7f800000 : Ints(Floats(magnitude) * 0x1p112F);
  return Floats(bits | (half & INT32_MIN));
}
// `x` must be within the range of a half. Ties go to even.
void store_halves(void* to, Floats x) {
  const Ints magnitude = Ints(x) & INT32_MAX;
  const Ints normal = (magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  const Ints bits = magnitude < (113 << 23) ? nearest_ints(Floats(magnitude) * 0x1p24F) : normal;
  store(to, __builtin_convertvector(bits | ((Ints(x) >> 31) & INT16_MIN), Words));
}
Ints load_bytes(const void* from) { return __builtin_convertvector(load<Codes>(from), Ints); }
void store_bytes(void* to, Ints x) { store(to, __builtin_convertvector(x, Codes)); }

// Adds to each lane the dot product of its four bytes. Two products of codes fit 16 bits.
Ints dot_codes(Ints sum, Ints weights, Ints inputs) {
  const auto even = [](Ints bytes) { return Pairs(Unsigneds(bytes) << 8) >> 8; };
  const auto odd = [](Ints bytes) { return Pairs(bytes) >> 8; };
  const auto pairs = Ints(even(weights) * even(inputs) + odd(weights) * odd(inputs));
  return sum + (pairs >> 16) + (Ints(Unsigneds(pairs) << 16) >> 16);
}

// Within each 16 bytes, byte i becomes the table's byte indices[i], which is below 16.
[[gnu::noinline]] Ints look_up_bytes(Ints tables, Ints indices) {
  using Octets [[gnu::vector_size(4 * kLanes)]] = std::uint8_t;
  Octets found{};
  for (int at = 0; at < 4 * kLanes; ++at) found[at] = Octets(tables)[Octets(indices)[at]];
  return Ints(found);
}

#include "accel/cpu/kernels/four_lane_primitives.h"

// The kernels come after the primitives that they use.
#include "accel/cpu/kernels/all.h"

}  // namespace

extern const Kernels kPortableKernels = kKernels;

}  // namespace quire::accel::cpu
