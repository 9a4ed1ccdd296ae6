#pragma once

// Reading the codes and scales of weights on a grid.

#include "accel/cpu/kernels/multiply.h"
#include "accel/cpu/kernels/nibbles.h"

constexpr bool takes_bytes(GridCodes codes) { return codes == GridCodes::bits8 || codes == GridCodes::nonlinear4; }

constexpr int kGroupsPerRun = kNarrowSums ? 2 : 1;

template <typename Integers>
[[gnu::always_inline]] inline Integers both_halves(Integers low, Integers high) {
  return (low & 0xffff) | high << 16;
}

// The values of a run's groups, as its sum holds them.
template <typename OfGroup>
[[gnu::always_inline]] inline auto word_of_run(int run, const OfGroup& of_group) {
  return kNarrowSums ? both_halves(of_group(2 * run), of_group(2 * run + 1)) : of_group(run);
}

struct LevelTable {
  std::uint8_t at[16];
};

constexpr LevelTable offset_levels(const std::int8_t (&levels)[16], int offset) {
  LevelTable table{};
  for (int index = 0; index < 16; ++index) table.at[index] = static_cast<std::uint8_t>(levels[index] + offset);
  return table;
}

constexpr LevelTable kNonlinearTable = offset_levels(kNonlinearLevels, kByteOffset);
constexpr LevelTable kFloat4Table = offset_levels(kFloat4Levels, middle_code(GridCodes::float4));

// Moves bit `from` of each byte to bit 4.
[[gnu::always_inline]] inline Ints fifth_bits(Ints bytes, int from) {
  const Unsigneds moved = from < 4 ? Unsigneds(bytes) << (4 - from) : Unsigneds(bytes) >> (from - 4);
  return Ints(moved) & in_each_byte(16);
}

// Two words of one vector of a group, as dot_bytes takes them if takes_bytes(), and else as dot_small does.
template <GridCodes kCodes>
[[gnu::always_inline]] inline WordPair load_grid_pair(const std::byte* group, int pair) {
  if constexpr (kCodes == GridCodes::bits8) {
    const std::byte* words = group + 2 * pair * kPanelWordBytes;
    return {load<Ints>(words) ^ in_each_byte(kByteOffset),
            load<Ints>(words + kPanelWordBytes) ^ in_each_byte(kByteOffset)};
  }
  if constexpr (kCodes == GridCodes::bits6) {
    const auto word = [&](int index) { return load<Unsigneds>(group + (pair / 2 * 3 + index) * kPanelWordBytes); };
    const auto low_bits = [](Unsigneds bytes) { return Ints(bytes) & in_each_byte(63); };
    if (pair % 2 == 0) return {low_bits(word(0)), low_bits(word(1))};
    return {low_bits(word(2)), low_bits(fourth_of_six_bits(word(0), word(1), word(2)))};
  }
  const WordPair low = load_nibbles(group + pair * kPanelWordBytes);
  if constexpr (kCodes == GridCodes::bits5) {
    const auto high = load<Ints>(group + kSpanPairs * kPanelWordBytes);
    return {low.first | fifth_bits(high, 2 * pair), low.second | fifth_bits(high, 2 * pair + 1)};
  } else if constexpr (kCodes == GridCodes::nonlinear4) {
    return look_up_pair(load_tables([](int) { return kNonlinearTable.at; }), low);
  } else if constexpr (kCodes == GridCodes::float4) {
    return look_up_pair(load_tables([](int) { return kFloat4Table.at; }), low);
  }
  return low;
}

// One block of a strip. A weight is scale x (code - middle_code) + shift.
struct alignas(64) BlockScales {
  float scales[kGroupsPerBlock][kStripColumns];           // with integer scales, only the block's own
  std::int32_t runs[2 * kGroupsPerBlock][kStripColumns];  // those integers
  float shifts[kGroupsPerBlock][kStripColumns];           // only with a minimum
};

// In these, `stored` is a panel's scales, and `lane` the first of a vector's outputs in it.

void read_scales_and_minimums(GridCodes codes, const std::byte* stored, int lane, int column, BlockScales& block) {
  Unsigneds words[3];
#pragma GCC unroll 3
  for (int word = 0; word < 3; ++word) words[word] = load<Unsigneds>(stored + (1 + word) * kPanelWordBytes + 4 * lane);
  const auto field = [&](int index) {
    if (index == 15) return Ints(words[0] >> 30 | words[1] >> 30 << 2 | words[2] >> 30 << 4);
    return Ints(words[index / 5] >> (index % 5 * 6) & 63);
  };
  const Floats scale = load_halves(stored + 2 * lane);
  const Floats middle = scale * static_cast<float>(middle_code(codes));
  const Floats minimum = -load_halves(stored + 2 * (kPanelColumns + lane));
  store(block.scales[0] + column, scale);
#pragma GCC unroll 8
  for (int run = 0; run < kGroupsPerBlock / kGroupsPerRun; ++run)
    store(block.runs[run] + column, word_of_run(run, field));
#pragma GCC unroll 8
  for (int group = 0; group < kGroupsPerBlock; ++group) {
    store(block.shifts[group] + column,
          fused(to_floats(field(group)), middle, minimum * to_floats(field(kGroupsPerBlock + group))));
  }
}

void read_two_level_scales(GridCodes codes, const std::byte* stored, int lane, int column, BlockScales& block) {
  const Floats scale = load_halves(stored + 2 * lane);
  const auto of_group = [&](int group) { return load_bytes(stored + (2 + group) * kPanelColumns + lane); };
  if (codes == GridCodes::bits6) {
    store(block.scales[0] + column, scale);
    for (int run = 0; run < 2 * kGroupsPerBlock / kGroupsPerRun; ++run)
      store(block.runs[run] + column, word_of_run(run, of_group));
    return;
  }
  for (int group = 0; group < kGroupsPerBlock; ++group)
    store(block.scales[group] + column, scale * to_floats(of_group(group)));
}

// Reads one panel's scales into the columns from `first` on.
[[gnu::flatten]] void read_block_scales(GridFormat format, const std::byte* stored, int first, BlockScales& block) {
  for (int lane = 0; lane < kPanelColumns; lane += kLanes) {
    const int column = first + lane;
    if (format.scales == GridScales::half) {
      for (int group = 0; group < kGroupsPerBlock; ++group) {
        store(block.scales[group] + column, load_halves(stored + 2 * (group * kPanelColumns + lane)));
      }
    } else if (format.scales == GridScales::exponent) {
      for (int group = 0; group < kGroupsPerBlock; ++group) {
        const Ints exponent = load_bytes(stored + group * kPanelColumns + lane) & 0xff;
        store(block.scales[group] + column, Floats(exponent << 23) * 0.5F);
      }
    } else if (format.scales == GridScales::two_level) {
      read_two_level_scales(format.codes, stored, lane, column, block);
    } else {
      read_scales_and_minimums(format.codes, stored, lane, column, block);
    }
  }
}
