// 32 rows times 64 columns. Both sides pass through shared memory (12 KiB at most), 32 of depth at a time, and each
// invocation keeps 4 x 8 sums in registers. The operands come from projection.glsl or heads.glsl.

const uint kTileRows = 32;
const uint kTileQuads = 8;
const uint kOwnRows = 4;
const uint kOwnColumns = 8;
// An invocation's rows, and its columns, lie this far apart, so that neighbours read neighbouring words.
const uint kSpacing = 8;

shared vec4 left_tile[kTileQuads][kTileRows];
shared Right right_tile[kTileQuads][kLanes];

void main() {
  const uint lane = gl_LocalInvocationIndex;
  const uint down = lane / kSpacing;
  const uint across = lane % kSpacing;
  const uint first_row = gl_WorkGroupID.y * kTileRows;
  const uint first_column = gl_WorkGroupID.x * kLanes;

  float sums[kOwnRows * kOwnColumns];
  [[unroll]] for (uint own = 0; own < sums.length(); ++own) sums[own] = 0;

  for (uint first = 0; first < quads; first += kTileQuads) {
    for (uint row = down; row < kTileRows; row += kSpacing) {
      left_tile[across][row] = load_left(min(first_row + row, rows - 1), first + across);
    }
    [[dont_unroll]] for (uint quad = 0; quad < kTileQuads; ++quad) {
      right_tile[quad][lane] = load_right(first_column + lane, first + quad);
    }
    barrier();
    [[dont_unroll]] for (uint quad = 0; quad < kTileQuads; ++quad) {
      vec4 left[kOwnRows];
      [[unroll]] for (uint row = 0; row < kOwnRows; ++row) left[row] = left_tile[quad][down + row * kSpacing];
      [[unroll]] for (uint column = 0; column < kOwnColumns; ++column) {
        const vec4 right = widen(right_tile[quad][across + column * kSpacing]);
        [[unroll]] for (uint row = 0; row < kOwnRows; ++row) {
          sums[row * kOwnColumns + column] = add_products(sums[row * kOwnColumns + column], left[row], right);
        }
      }
    }
    barrier();
  }

  // Indexing `sums` by a variable would take it out of the registers, and unrolling would copy store() 32 times.
  float finished[sums.length()];
  [[unroll]] for (uint own = 0; own < sums.length(); ++own) finished[own] = sums[own];
  [[dont_unroll]] for (uint own = 0; own < finished.length(); ++own) {
    const uint row = first_row + down + own / kOwnColumns * kSpacing;
    const uint column = first_column + across + own % kOwnColumns * kSpacing;
    if (row < rows && column < columns) store(row, column, finished[own]);
  }
}
