// The kernels for AVX2 with FMA and F16C.

#include <immintrin.h>

#include "accel/cpu/kernels.h"

namespace quire::accel::cpu {
namespace {

constexpr int kLanes = 8;
constexpr int kTileVectors = 2;
constexpr int kIntegerTileRows = 6;
constexpr int kGridTileRows = 6;
constexpr int kInputOffset = 0;
constexpr int kWeightOffset = 128;  // vpmaddubsw wants one side unsigned
constexpr bool kNarrowSums = true;
constexpr int kMaxProbability = 127;  // so that vpmaddubsw's pairs never saturate

#include "accel/cpu/kernels/types.h"

Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
Floats nearest(Floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
Ints nearest_ints(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }
Floats times_power_of_two(Floats x, Floats power) { return Floats(Ints(x) + nearest_ints(power) * (1 << 23)); }
Floats look_up(const float* sixteen, Ints index) {
  return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load<Floats>(sixteen), __m256i(index)),
                          _mm256_permutevar8x32_ps(load<Floats>(sixteen + 8), __m256i(index)), Floats(index << 28));
}

Floats load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
void store_halves(void* to, Floats x) { store(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
Ints load_bytes(const void* from) { return Ints(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<std::int64_t>(from)))); }
void store_bytes(void* to, Ints x) {
  const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  store(to, _mm_cvtsi128_si64(_mm_packs_epi16(words, words)));
}

Ints widen(Ints sum) { return Ints(_mm256_madd_epi16(__m256i(sum), _mm256_set1_epi16(1))); }
// The total stays in memory, since the narrow sums need the registers.
void add_in_memory(Ints& total, Ints wide) { asm("vpaddd %0, %1, %1\n\tvmovdqa %1, %0" : "+m"(total), "+x"(wide)); }
void add_narrow(Ints& total, Ints narrow) { add_in_memory(total, widen(narrow)); }
void add_scaled(Ints& total, Ints sum, Ints scale, Ints multiplier) {
  add_in_memory(total, Ints(_mm256_madd_epi16(__m256i(sum), _mm256_mullo_epi16(__m256i(scale), __m256i(multiplier)))));
}
Ints dot_probabilities(Ints sum, Ints probabilities, Ints values) {
  return sum + widen(Ints(_mm256_maddubs_epi16(__m256i(probabilities), __m256i(values))));
}
// With intrinsics, g++ 12 regroups a span's additions and runs out of registers.
Ints dot_codes(Ints sum, Ints weights, Ints inputs) {
  Ints pairs;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sum), "=&x"(pairs) : "x"(weights), "x"(inputs));
  return sum;
}

Ints look_up_bytes(Ints tables, Ints indices) { return Ints(_mm256_shuffle_epi8(__m256i(tables), __m256i(indices))); }
template <typename Address>
[[gnu::always_inline]] inline Ints load_tables(const Address& address_of) {
  return Ints(_mm256_set_m128i(load<__m128i>(address_of(1)), load<__m128i>(address_of(0))));
}

Ints dot_small(Ints sum, Ints weights, Ints inputs) { return dot_codes(sum, weights, inputs); }
// The weights' signs move to the inputs, so that no pair of products saturates.
constexpr int kByteOffset = 0;
Ints dot_bytes(Ints sum, Ints weights, Ints inputs) {
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_abs_epi8(__m256i(weights)), _mm256_sign_epi8(__m256i(inputs), __m256i(weights)));
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(widen(Ints(pairs))));
  return sum;
}

#include "accel/cpu/kernels/all.h"

}  // namespace

extern const Kernels kAvx2Kernels = kKernels;

}  // namespace quire::accel::cpu
