// 32 rows times 64 columns, 32 of depth at a time. Each invocation keeps 4 x 8 sums in registers. The operands come
// from projection.glsl or heads.glsl.

const uint kTileRows = 32;
const uint kTileQuads = 8;
const uint kOwnRows = 4;
const uint kOwnColumns = 8;
// An invocation's rows, and its columns, lie this far apart, so that neighbours read neighbouring words.
const uint kSpacing = 8;

// Rows and columns below count from the tile's corner.
#define FIRST_ROW (gl_WorkGroupID.y * kTileRows)
#define FIRST_COLUMN (gl_WorkGroupID.x * kLanes)

vec4 fetch_left(uint row, uint quad) { return load_left(min(FIRST_ROW + row, rows - 1), quad); }

#ifdef TEXELS

void stage(uint first_quad) {}
vec4 left_of_tile(uint row, uint quad) { return fetch_left(row, quad); }
Right right_of_tile(uint column, uint quad) { return load_right(FIRST_COLUMN + column, quad); }

#else

// 12 KiB at most.
shared vec4 left_tile[kTileQuads][kTileRows];
shared Right right_tile[kTileQuads][kLanes];

void stage(uint first_quad) {
  const uint lane = gl_LocalInvocationIndex;
  barrier();
  for (uint row = lane / kTileQuads; row < kTileRows; row += kLanes / kTileQuads) {
    left_tile[lane % kTileQuads][row] = fetch_left(row, first_quad + lane % kTileQuads);
  }
  [[dont_unroll]] for (uint quad = 0; quad < kTileQuads; ++quad) {
    right_tile[quad][lane] = load_right(FIRST_COLUMN + lane, first_quad + quad);
  }
  barrier();
}
vec4 left_of_tile(uint row, uint quad) { return left_tile[quad % kTileQuads][row]; }
Right right_of_tile(uint column, uint quad) { return right_tile[quad % kTileQuads][column]; }

#endif

void main() {
  const uint down = gl_LocalInvocationIndex / kSpacing;
  const uint across = gl_LocalInvocationIndex % kSpacing;
  float sums[kOwnRows * kOwnColumns];
  [[unroll]] for (uint own = 0; own < sums.length(); ++own) sums[own] = 0;

  for (uint first = 0; first < quads; first += kTileQuads) {
    stage(first);
    [[dont_unroll]] for (uint quad = first; quad < first + kTileQuads; ++quad) {
      vec4 left[kOwnRows];
      [[unroll]] for (uint row = 0; row < kOwnRows; ++row) left[row] = left_of_tile(down + row * kSpacing, quad);
      [[unroll]] for (uint column = 0; column < kOwnColumns; ++column) {
        const vec4 right = widen(right_of_tile(across + column * kSpacing, quad));
        [[unroll]] for (uint row = 0; row < kOwnRows; ++row) {
          sums[row * kOwnColumns + column] = add_products(sums[row * kOwnColumns + column], left[row], right);
        }
      }
    }
  }

  // Indexing `sums` by a variable would take it out of the registers, and unrolling would copy store() 32 times.
  float finished[sums.length()];
  [[unroll]] for (uint own = 0; own < sums.length(); ++own) finished[own] = sums[own];
  [[dont_unroll]] for (uint own = 0; own < finished.length(); ++own) {
    const uint row = FIRST_ROW + down + own / kOwnColumns * kSpacing;
    const uint column = FIRST_COLUMN + across + own % kOwnColumns * kSpacing;
    if (row < rows && column < columns) store(row, column, finished[own]);
  }
}
