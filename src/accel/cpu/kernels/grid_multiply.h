#pragma once

// Rows times weights on a grid, a block of one strip at a time. A row or two multiply the codes as they unpack them.
// More rows share one unpacking into the first-level cache. Both ways do the same arithmetic.

#include "accel/cpu/kernels/grid_tiles.h"

constexpr int kMostDirectRows = 2;
constexpr int kMostGridRows = 96;  // whose totals are kept at once
constexpr int kStripVectors = kStripColumns / kLanes;
constexpr int kStripPanels = kStripColumns / kPanelColumns;

// A block of a strip, with a byte for each code.
struct UnpackedBlock {
  Ints words[kStripVectors / kTileVectors][kGroupsPerBlock][kGridGroup / 4][kTileVectors];
};

template <GridCodes kCodes>
constexpr auto kAddGridWord = [](Ints sum, Ints weights, Ints inputs) {
  return takes_bytes(kCodes) ? dot_bytes(sum, weights, inputs) : dot_small(sum, weights, inputs);
};

// Where the codes of one block of a strip begin.
struct StripCodes {
  const std::byte* panels[kStripPanels];
  std::ptrdiff_t block_bytes;
  StreamPrefetch stream_prefetch;

  template <GridCodes kCodes>
  [[gnu::always_inline]] WordPair load_pair(int group, int pair, int column) const {
    return load_grid_pair<kCodes>(
        panels[column / kPanelColumns] + group * grid_group_bytes(kCodes) + column % kPanelColumns * 4, pair);
  }

  // Further on, a quarter of the lines of a group and of its share of the scales.
  template <GridCodes kCodes, int kPanels, bool kToFirstLevel>
  [[gnu::always_inline]] void prefetch_pair(int group, int pair) const {
    constexpr int kLines = grid_group_bytes(kCodes) / 64 + 1;
#pragma GCC unroll 4
    for (int line = pair; line < kLines; line += kSpanPairs) {
#pragma GCC unroll 4
      for (int panel = 0; panel < kPanels; ++panel) {
        const std::byte* ahead = panels[panel] + kLoneTileLead + (group * kLines + line) * 64;
        kToFirstLevel ? __builtin_prefetch(ahead) : prefetch(ahead);
      }
    }
  }
};

template <GridCodes kCodes, bool kIntegerScales, int kRows, int kVectors>
[[gnu::flatten, gnu::noinline]] void add_packed_block(const GridTile tile, const StripCodes& strip) {
  const StreamPrefetch prefetches = strip.stream_prefetch;
  constexpr int kPanels = kVectors * kLanes / kPanelColumns;
  StripCodes codes;
  for (int panel = 0; panel < kPanels; ++panel) codes.panels[panel] = strip.panels[tile.column / kPanelColumns + panel];
  const auto add_words = [](Ints sum, const WordPair& weights, const WordPair& inputs) {
    return kAddGridWord<kCodes>(kAddGridWord<kCodes>(sum, weights.first, inputs.first), weights.second, inputs.second);
  };
  add_block<kCodes, kIntegerScales, kRows, kVectors>(tile, [&](auto& sums, int group, int pair) {
    if (prefetches == StreamPrefetch::all) codes.prefetch_pair<kCodes, kPanels, false>(group, pair);
    if (prefetches == StreamPrefetch::grids) codes.prefetch_pair<kCodes, kPanels, true>(group, pair);
    sums.step([&](int vector) { return codes.load_pair<kCodes>(group, pair, vector * kLanes); },
              [&](int row) { return splat_pair(tile.inputs[row].codes + group * kGridGroup + 8 * pair); }, add_words);
  });
}

template <GridCodes kCodes>
[[gnu::flatten, gnu::noinline]] void unpack_block(const StripCodes codes, int groups, UnpackedBlock& block) {
  for (int group = 0; group < groups; ++group) {
#pragma GCC unroll 4
    for (int pair = 0; pair < kSpanPairs; ++pair) {
#pragma GCC unroll 8
      for (int vector = 0; vector < kStripVectors; ++vector) {
        const WordPair words = codes.load_pair<kCodes>(group, pair, vector * kLanes);
        auto& of_group = block.words[vector / kTileVectors][group];
        of_group[2 * pair][vector % kTileVectors] = words.first;
        of_group[2 * pair + 1][vector % kTileVectors] = words.second;
      }
    }
  }
}

template <GridCodes kCodes, bool kIntegerScales, int kRows>
[[gnu::flatten, gnu::noinline]] void add_unpacked_block(const GridTile tile, const UnpackedBlock& block) {
  const auto& words = block.words[tile.column / (kTileVectors * kLanes)];
  add_block<kCodes, kIntegerScales, kRows, kTileVectors>(tile, [&](auto& sums, int group, int pair) {
#pragma GCC unroll 2
    for (int word = 2 * pair; word < 2 * pair + 2; ++word) {
      sums.step([&](int vector) { return words[group][word][vector]; },
                [&](int row) { return splat_word(tile.inputs[row].codes + group * kGridGroup + 4 * word); },
                kAddGridWord<kCodes>);
    }
  });
}

// Once unpacked, codes that are multiplied and scaled alike share their loops.
constexpr GridCodes unpacked_like(GridCodes codes) {
  return takes_bytes(codes) ? GridCodes::bits8 : codes == GridCodes::bits6 ? codes : GridCodes::bits4;
}

// Adds one block of a strip to every row, and meanwhile prefetches the next.
template <GridCodes kCodes, bool kIntegerScales>
void add_block_to_rows(GridTile tile, int rows, const StripCodes& codes) {
  if (rows <= kMostDirectRows) {
    return with_count<kMostDirectRows>(rows, [&]<int kRows>() {
      constexpr int kVectors = least(kStripVectors, 8 / kRows);
      for (; tile.column < kStripColumns; tile.column += kVectors * kLanes) {
        add_packed_block<kCodes, kIntegerScales, kRows, kVectors>(tile, codes);
      }
    });
  }
  const std::ptrdiff_t block_bytes = codes.block_bytes;
  UnpackedBlock block;
  unpack_block<kCodes>(codes, tile.groups, block);
  const int tiles = (rows + kGridTileRows - 1) / kGridTileRows;
  const std::ptrdiff_t bytes_per_tile = block_bytes / (tiles * kStripVectors / kTileVectors) + 64;
  std::ptrdiff_t ahead = block_bytes;
  for (int index = 0; index < tiles; ++index) {
    const int count = rows / (tiles - index);
    with_count<kGridTileRows>(count, [&]<int kRows>() {
      for (tile.column = 0; tile.column < kStripColumns; tile.column += kTileVectors * kLanes) {
        for (const std::ptrdiff_t end = ahead + bytes_per_tile; ahead < end && ahead < 2 * block_bytes; ahead += 64) {
          for (const std::byte* panel : codes.panels) prefetch(panel + ahead);
        }
        add_unpacked_block<unpacked_like(kCodes), kIntegerScales, kRows>(tile, block);
      }
    });
    rows -= count;
    tile.inputs += count;
    tile.totals += count;
  }
}

using AddBlock = void (*)(GridTile, int, const StripCodes&);

AddBlock add_block_for(GridFormat format) {
  const bool integers = has_integer_scales(format);
  switch (format.codes) {
    case GridCodes::bits4:
      return integers ? add_block_to_rows<GridCodes::bits4, true> : add_block_to_rows<GridCodes::bits4, false>;
    case GridCodes::bits5:
      return integers ? add_block_to_rows<GridCodes::bits5, true> : add_block_to_rows<GridCodes::bits5, false>;
    case GridCodes::bits6:
      return add_block_to_rows<GridCodes::bits6, true>;
    case GridCodes::bits8:
      return add_block_to_rows<GridCodes::bits8, false>;
    case GridCodes::nonlinear4:
      return add_block_to_rows<GridCodes::nonlinear4, false>;
    case GridCodes::float4:
      break;
  }
  return add_block_to_rows<GridCodes::float4, false>;
}

// A strip that is only half as wide computes its last panel three times.
void multiply_grid_strip(const Product& product, int first_row, int rows, int column, int width) {
  const PackedWeights& weights = *product.weights;
  const AddBlock add = add_block_for(weights.grid);
  const int scale_bytes = grid_scale_bytes(weights.grid);
  const std::ptrdiff_t panel_bytes = grid_panel_bytes(weights.grid, weights.depth);
  StripCodes codes{.block_bytes = scale_bytes + kGroupsPerBlock * grid_group_bytes(weights.grid.codes),
                   .stream_prefetch = product.stream_prefetch};
  for (int index = 0; index < kStripPanels; ++index) {
    const int panel = (column + least(index * kPanelColumns, width - 1)) / kPanelColumns;
    codes.panels[index] =
        weights.planes + panel % kPlanes * weights.plane_bytes + panel / kPlanes * panel_bytes + scale_bytes;
  }

  alignas(64) StripRow totals[kMostGridRows];
  for (int row = 0; row < rows; ++row) {
    for (int at = 0; at < kStripColumns; at += kLanes) {
      store(totals[row] + at, at < width ? load<Floats>(weights.bias + column + at) : Floats{});
    }
  }
  BlockScales scales;
  GridTile tile{
      .inputs = reinterpret_cast<const InputBlock*>(product.input) + first_row, .scales = &scales, .totals = totals};
  for (int input = 0; input < weights.depth; input += kGridBlock) {
    for (int index = 0; index < kStripPanels; ++index) {
      read_block_scales(weights.grid, codes.panels[index] - scale_bytes, index * kPanelColumns, scales);
    }
    tile.groups = least(kGridBlock, weights.depth - input) / kGridGroup;
    add(tile, rows, codes);
    tile.inputs += product.rows;
    for (const std::byte*& panel : codes.panels) panel += codes.block_bytes;
  }
  finish_strip(product, totals, first_row, rows, column, width);
}

void multiply_on_grid(const Product& product) {
  for (int column = product.first_column; column < product.end_column; column += kStripColumns) {
    for (int row = 0; row < product.rows; row += kMostGridRows) {
      multiply_grid_strip(product, row, least(kMostGridRows, product.rows - row), column,
                          least(kStripColumns, product.end_column - column));
    }
  }
}
