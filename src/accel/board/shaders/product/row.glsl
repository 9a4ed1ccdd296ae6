// A band of one to four rows times some columns, for when reading the right side takes most of the time. Its operands
// give load_left(), load_right() and store(). With INTEGERS they load a group at a time, and otherwise a quad.
#include "product/order.glsl"

layout(constant_id = 0) const uint kBand = 1;

#define FIRST_ROW (gl_WorkGroupID.x * kBand)

vec4 sums_of_slice(uint column, uint slice) {
  const uvec4 band = min(FIRST_ROW + uvec4(0, 1, 2, 3), rows - 1);
  vec4 sums = vec4(0);
  for (uint group = slice; group < groups; group += kSlices) {
#ifdef INTEGERS
    const Weights right = load_right(column, group);
    [[unroll]] for (uint row = 0; row < kBand; ++row) {
      sums[row] = add_products(sums[row], load_left(band[row], group), right);
    }
#else
    [[unroll]] for (uint step = 0; step < kGroupQuads; ++step) {
      const uint quad = group * kGroupQuads + step;
      const vec4 right = widen(load_right(column, quad));
      [[unroll]] for (uint row = 0; row < kBand; ++row) {
        sums[row] = add_products(sums[row], load_left(band[row], quad), right);
      }
    }
#endif
  }
  return sums;
}

#ifdef TEXELS

// An invocation for each column.
void main() {
  const uint column = gl_WorkGroupID.y * kLanes + gl_LocalInvocationIndex;
  if (column >= columns) return;
  precise vec4 totals = vec4(0);
  for (uint slice = 0; slice < min(kSlices, groups); ++slice) totals += sums_of_slice(column, slice);
  for (uint row = 0; row < kBand && FIRST_ROW + row < rows; ++row) store(FIRST_ROW + row, column, totals[row]);
}

#else

// An invocation for each slice of each column, which gives even a small layer enough reads in flight.
const uint kColumns = kLanes / kSlices;
shared vec4 slice_sums[kSlices][kColumns];

void main() {
  const uint across = gl_LocalInvocationIndex % kColumns;
  const uint down = gl_LocalInvocationIndex / kColumns;
  const uint column = gl_WorkGroupID.y * kColumns + across;
  slice_sums[down][across] = sums_of_slice(min(column, columns - 1), down);
  barrier();
  // From here on, `down` is a row of the band.
  if (down >= kBand || FIRST_ROW + down >= rows || column >= columns) return;
  precise float total = 0;
  [[unroll]] for (uint slice = 0; slice < kSlices; ++slice) total += slice_sums[slice][across][down];
  store(FIRST_ROW + down, column, total);
}

#endif
