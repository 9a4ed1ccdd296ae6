// 32 rows times 64 columns, a group of depth at a time. Each invocation keeps 4 x 8 sums in registers. The operands are
// as for row.glsl.
#include "product/order.glsl"

const uint kTileRows = 32;
const uint kOwnRows = 4;
const uint kOwnColumns = 8;
// An invocation's rows, and its columns, lie this far apart, so that neighbours read neighbouring words.
const uint kSpacing = 8;

// Rows and columns below count from the tile's corner.
#define FIRST_ROW (gl_WorkGroupID.y * kTileRows)
#define FIRST_COLUMN (gl_WorkGroupID.x * kLanes)

// A step is what one load gives.
#ifdef INTEGERS
const uint kGroupSteps = 1;
#define Left Inputs
#define Right Weights
#define widen(right) (right)
#else
const uint kGroupSteps = kGroupQuads;
#define Left vec4
#endif

Left fetch_left(uint row, uint step) { return load_left(min(FIRST_ROW + row, rows - 1), step); }
Right fetch_right(uint column, uint step) { return load_right(min(FIRST_COLUMN + column, columns - 1), step); }

#ifdef TEXELS

void stage(uint first_step) {}
Left left_of_tile(uint row, uint step) { return fetch_left(row, step); }
Right right_of_tile(uint column, uint step) { return fetch_right(column, step); }

#else

// Under 13 KiB. The spare row puts the steps of one row, which neighbours write, in different banks.
shared Left left_tile[kGroupSteps][kTileRows + 1];
shared Right right_tile[kGroupSteps][kLanes];

void stage(uint first_step) {
  const uint lane = gl_LocalInvocationIndex;
  barrier();
  [[unroll]] for (uint first = 0; first < kTileRows; first += kLanes / kGroupSteps) {
    const uint row = first + lane / kGroupSteps;
    if (row < kTileRows) left_tile[lane % kGroupSteps][row] = fetch_left(row, first_step + lane % kGroupSteps);
  }
  [[unroll]] for (uint step = 0; step < kGroupSteps; ++step) {
    right_tile[step][lane] = fetch_right(lane, first_step + step);
  }
  barrier();
}
Left left_of_tile(uint row, uint step) { return left_tile[step % kGroupSteps][row]; }
Right right_of_tile(uint column, uint step) { return right_tile[step % kGroupSteps][column]; }

#endif

void main() {
  const uint down = gl_LocalInvocationIndex / kSpacing;
  const uint across = gl_LocalInvocationIndex % kSpacing;
  // Indexing by a variable takes `totals` out of the registers, which `sums` needs.
  precise float totals[kOwnRows * kOwnColumns];
  [[unroll]] for (uint own = 0; own < totals.length(); ++own) totals[own] = 0;

  for (uint slice = 0; slice < min(kSlices, groups); ++slice) {
    float sums[totals.length()];
    [[unroll]] for (uint own = 0; own < sums.length(); ++own) sums[own] = 0;
    for (uint first = slice * kGroupSteps; first < groups * kGroupSteps; first += kSlices * kGroupSteps) {
      stage(first);
      [[dont_unroll]] for (uint step = first; step < first + kGroupSteps; ++step) {
        Left left[kOwnRows];
        [[unroll]] for (uint row = 0; row < kOwnRows; ++row) left[row] = left_of_tile(down + row * kSpacing, step);
        [[unroll]] for (uint column = 0; column < kOwnColumns; ++column) {
          const Right right = right_of_tile(across + column * kSpacing, step);
          [[unroll]] for (uint row = 0; row < kOwnRows; ++row) {
            sums[row * kOwnColumns + column] = add_products(sums[row * kOwnColumns + column], left[row], widen(right));
          }
        }
      }
    }
    [[unroll]] for (uint own = 0; own < sums.length(); ++own) totals[own] += sums[own];
  }

  // Unrolling would copy store() 32 times.
  [[dont_unroll]] for (uint own = 0; own < totals.length(); ++own) {
    const uint row = FIRST_ROW + down + own / kOwnColumns * kSpacing;
    const uint column = FIRST_COLUMN + across + own % kOwnColumns * kSpacing;
    if (row < rows && column < columns) store(row, column, totals[own]);
  }
}
