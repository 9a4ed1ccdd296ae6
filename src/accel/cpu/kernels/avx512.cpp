// The kernels for AVX-512 with VNNI.

#include <immintrin.h>

#include "accel/cpu/kernels.h"

namespace quire::accel::cpu {
namespace {

#include "accel/cpu/kernels/avx512_primitives.h"
// The kernels come after the primitives that they use.
#include "accel/cpu/kernels/all.h"

}  // namespace

extern const Kernels kAvx512Kernels = kKernels;

}  // namespace quire::accel::cpu
