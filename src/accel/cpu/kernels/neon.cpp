// The kernels for Arm NEON with the dot product extension.

#include <arm_neon.h>

#include "accel/cpu/kernels.h"

namespace quire::accel::cpu {
namespace {

constexpr int kLanes = 4;
constexpr int kTileVectors = 4;
constexpr int kIntegerTileRows = 6;
constexpr int kGridTileRows = 6;
constexpr int kInputOffset = 0;
constexpr int kWeightOffset = 0;
constexpr bool kNarrowSums = false;
constexpr int kMaxProbability = 127;  // sdot is signed on both sides

#include "accel/cpu/kernels/types.h"

Floats fused(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
Floats larger(Floats a, Floats b) { return vmaxnmq_f32(a, b); }
Floats smaller(Floats a, Floats b) { return vminnmq_f32(a, b); }
Floats nearest(Floats x) { return vrndnq_f32(x); }
Ints nearest_ints(Floats x) { return vcvtnq_s32_f32(x); }
Floats times_power_of_two(Floats x, Floats power) { return Floats(Ints(x) + nearest_ints(power) * (1 << 23)); }
Floats look_up(const float* sixteen, Ints index) {
  const uint8x16x4_t table = vld1q_u8_x4(reinterpret_cast<const std::uint8_t*>(sixteen));
  return Floats(vqtbl4q_u8(table, uint8x16_t(index * 0x04040404 + 0x03020100)));
}

Floats load_halves(const void* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
void store_halves(void* to, Floats x) { store(to, vcvt_f16_f32(x)); }
Ints load_bytes(const void* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(load<std::int32_t>(from))))));
}
void store_bytes(void* to, Ints x) {
  const int16x4_t words = vmovn_s32(x);
  store(to, vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(words, words))), 0));
}

Ints dot_codes(Ints sum, Ints weights, Ints inputs) { return vdotq_s32(sum, int8x16_t(weights), int8x16_t(inputs)); }

Ints look_up_bytes(Ints tables, Ints indices) { return Ints(vqtbl1q_u8(uint8x16_t(tables), uint8x16_t(indices))); }

#include "accel/cpu/kernels/four_lane_primitives.h"

// The kernels come after the primitives that they use.
#include "accel/cpu/kernels/all.h"

}  // namespace

extern const Kernels kNeonKernels = kKernels;

}  // namespace quire::accel::cpu
