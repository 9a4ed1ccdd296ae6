#pragma once

// AMX's eight tile registers, as a square of 2 x 2 sums (0 to 3), two left operands (4, 5) and two right ones (6, 7).
// A left tile is [rows][64 bytes], a right one [16 words][16 columns][4 bytes], and a sum [rows][16 columns].
// These are assembly because g++ 12's intrinsics do not tell the compiler what memory they read.

constexpr int kTileRows = 16;
constexpr int kTileDepth = 64;

// Gives the registers their shapes for as long as it lives. Released, they cost a switch of threads nothing.
class TileRegisters {
 public:
  explicit TileRegisters(int rows) {
    struct alignas(64) {
      std::uint8_t palette = 1;
      std::uint8_t reserved[15] = {};
      std::uint16_t row_bytes[16] = {};
      std::uint8_t rows[16] = {};
    } shapes;
    for (int tile = 0; tile < 8; ++tile) {
      shapes.row_bytes[tile] = 64;
      shapes.rows[tile] = tile < 6 ? rows : kTileRows;
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  TileRegisters(const TileRegisters&) = delete;
  TileRegisters& operator=(const TileRegisters&) = delete;
  ~TileRegisters() { asm volatile("tilerelease"); }
};

struct TilePair {
  const void* first;
  const void* second;
  std::ptrdiff_t row_bytes;
};

template <int kTile>
void load_tile(const void* rows, std::ptrdiff_t row_bytes) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(rows), "r"(row_bytes), "i"(kTile) : "memory");
}

template <int kTile>
void store_tile(void* rows, std::ptrdiff_t row_bytes) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(rows), "r"(row_bytes), "i"(kTile) : "memory");
}

enum class UnsignedSide { left, right };

template <UnsignedSide kUnsigned, int kLeft, int kRight>
void add_tile_product() {
  if constexpr (kUnsigned == UnsignedSide::left) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(2 * kLeft + kRight), "i"(4 + kLeft), "i"(6 + kRight));
  } else {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(2 * kLeft + kRight), "i"(4 + kLeft), "i"(6 + kRight));
  }
}

void clear_square() { asm volatile("tilezero %%tmm0\ntilezero %%tmm1\ntilezero %%tmm2\ntilezero %%tmm3" :); }

template <UnsignedSide kUnsigned>
void add_to_square(TilePair left, TilePair right) {
  load_tile<4>(left.first, left.row_bytes);
  load_tile<6>(right.first, right.row_bytes);
  add_tile_product<kUnsigned, 0, 0>();
  load_tile<7>(right.second, right.row_bytes);
  add_tile_product<kUnsigned, 0, 1>();
  load_tile<5>(left.second, left.row_bytes);
  add_tile_product<kUnsigned, 1, 0>();
  add_tile_product<kUnsigned, 1, 1>();
}

// `upper` and `lower` each get the rows of one left tile, two vectors wide.
void store_square(Ints* upper, Ints* lower, std::ptrdiff_t row_bytes) {
  store_tile<0>(upper, row_bytes);
  store_tile<1>(upper + 1, row_bytes);
  store_tile<2>(lower, row_bytes);
  store_tile<3>(lower + 1, row_bytes);
}
