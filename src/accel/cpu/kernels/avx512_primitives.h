#pragma once

// The primitives of AVX-512 with VNNI, on which the AMX kernels build too.

constexpr int kLanes = 16;
constexpr int kTileVectors = 4;
constexpr int kIntegerTileRows = 6;
// Half a tile, so that its totals have registers too: storing them after every run takes nearly as long as the run.
constexpr int kGridTileRows = 3;
constexpr int kInputOffset = 128;  // vpdpbusd wants one side unsigned
constexpr int kWeightOffset = 0;
constexpr bool kNarrowSums = false;
constexpr int kMaxProbability = 255;

#include "accel/cpu/kernels/types.h"

Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }
Floats nearest(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
Ints nearest_ints(Floats x) { return Ints(_mm512_cvtps_epi32(x)); }
Floats times_power_of_two(Floats x, Floats power) { return _mm512_scalef_ps(x, power); }
Floats look_up(const float* sixteen, Ints index) {
  return _mm512_permutexvar_ps(__m512i(index), load<Floats>(sixteen));
}

Floats load_halves(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
void store_halves(void* to, Floats x) { store(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
Ints load_bytes(const void* from) { return Ints(_mm512_cvtepi8_epi32(load<__m128i>(from))); }
void store_bytes(void* to, Ints x) { store(to, _mm512_cvtepi32_epi8(__m512i(x))); }

// With the intrinsic, g++ 12 copies every accumulator through another register.
Ints dot_probabilities(Ints sum, Ints probabilities, Ints values) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(probabilities), "v"(values));
  return sum;
}
Ints dot_codes(Ints sum, Ints weights, Ints inputs) { return dot_probabilities(sum, inputs, weights); }

Ints look_up_bytes(Ints tables, Ints indices) { return Ints(_mm512_shuffle_epi8(__m512i(tables), __m512i(indices))); }
// A broadcast under a mask, unlike an insertion, leaves the shuffle unit free.
template <typename Address>
[[gnu::always_inline]] inline Ints load_tables(const Address& address_of) {
  __m512i all = _mm512_broadcast_i32x4(load<__m128i>(address_of(0)));
  all = _mm512_mask_broadcast_i32x4(all, 0x00f0, load<__m128i>(address_of(1)));
  all = _mm512_mask_broadcast_i32x4(all, 0x0f00, load<__m128i>(address_of(2)));
  return Ints(_mm512_mask_broadcast_i32x4(all, 0xf000, load<__m128i>(address_of(3))));
}

Ints widen(Ints sum) { return sum; }
Ints dot_small(Ints sum, Ints weights, Ints inputs) { return dot_probabilities(sum, weights, inputs); }
// The multiplier's high half is zero, so only the low halves count.
void add_scaled(Ints& total, Ints sum, Ints scale, Ints multiplier) {
  const auto factor = Ints(_mm512_mullo_epi16(__m512i(scale), __m512i(multiplier)));
  asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(sum), "v"(factor));
}
constexpr int kByteOffset = 128;
Ints dot_bytes(Ints sum, Ints weights, Ints inputs) { return dot_probabilities(sum, weights, inputs); }
