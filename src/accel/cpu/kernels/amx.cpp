// The AVX-512 kernels, with the large int8 products on AMX. Integer sums are exact, so the bits are the same.

#include <immintrin.h>

#include "accel/cpu/kernels.h"

namespace quire::accel::cpu {

extern const Kernels kAvx512Kernels;

namespace {

#include "accel/cpu/kernels/avx512_primitives.h"
// The kernels come after the primitives that they use.
#include "accel/cpu/kernels/amx_encoder_attention.h"
#include "accel/cpu/kernels/amx_multiply.h"

// Rows that fit one tile of vector registers only wait for memory, which that kernel reads faster.
void multiply_on_either(const Product& product) {
  if (product.weights->precision == Precision::int4 && product.rows > kMostInt4Rows) {
    return multiply_expanded(product, multiply_on_tiles);
  }
  const bool on_tiles = product.weights->precision == Precision::int8 && product.rows > kIntegerTileRows;
  (on_tiles ? multiply_on_tiles : kAvx512Kernels.multiply)(product);
}

}  // namespace

// Weights on a grid keep AVX-512's loops: each group has its own scale, so a tile would be stored after every group.
const Kernels& amx_kernels() {
  static const Kernels kernels = [] {
    Kernels replaced = kAvx512Kernels;
    replaced.multiply = multiply_on_either;
    replaced.pack_encoder_head = pack_encoder_head_for_tiles;
    replaced.attend_encoder = attend_encoder_on_tiles;
    return replaced;
  }();
  return kernels;
}

}  // namespace quire::accel::cpu
