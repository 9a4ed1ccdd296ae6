#include "accel/cpu/grid_packing.h"

#include <array>

namespace quire::accel::cpu {
namespace {

using GroupWords = std::array<std::uint32_t, kGridGroup / 4>;

constexpr std::uint32_t kEachByte = 0x01010101;

GroupWords six_bit_words(const GroupWords& words) {
  GroupWords stored{};
  for (std::size_t half = 0; half < 2; ++half) {
    const std::uint32_t* four = &words[4 * half];
    // The top bits of each stored word change two bits of the fourth.
    const std::uint32_t wrong = four[3] ^ fourth_of_six_bits(four[0], four[1], four[2]);
    stored[3 * half] = four[0] | (wrong & 0x30 * kEachByte) << 2;
    stored[3 * half + 1] = four[1] | (wrong & 0x0c * kEachByte) << 4;
    stored[3 * half + 2] = four[2] | (wrong & 0x03 * kEachByte) << 6;
  }
  return stored;
}

// The words that are stored for one output's group, from its words of one code to a byte.
GroupWords stored_words(GridCodes codes, const GroupWords& words) {
  if (codes == GridCodes::bits8) return words;
  if (codes == GridCodes::bits6) return six_bit_words(words);
  constexpr std::uint32_t kNibbles = 15 * kEachByte;
  GroupWords stored{};
  for (std::size_t pair = 0; pair < 4; ++pair) {
    stored[pair] = (words[2 * pair] & kNibbles) | (words[2 * pair + 1] & kNibbles) << 4;
  }
  for (std::size_t word = 0; codes == GridCodes::bits5 && word < words.size(); ++word) {
    stored[4] |= (words[word] >> 4 & kEachByte) << word;
  }
  return stored;
}

std::array<std::uint32_t, 3> six_bit_fields(const GridBlock& block) {
  std::array<std::uint32_t, 3> words{};
  for (int field = 0; field < 15; ++field) {
    const std::uint32_t value = field < kGroupsPerBlock ? static_cast<std::uint8_t>(block.scales[field])
                                                        : block.minimums[field - kGroupsPerBlock];
    words[field / 5] |= value << field % 5 * 6;
  }
  const std::uint32_t last = block.minimums[kGroupsPerBlock - 1];
  for (int word = 0; word < 3; ++word) words[word] |= last >> 2 * word << 30;
  return words;
}

void pack_scales(GridFormat format, const GridBlock& block, int lane, std::byte* stored) {
  switch (format.scales) {
    case GridScales::half:
      return interleave<2>(block.halves, kGroupsPerBlock, lane, stored);
    case GridScales::exponent:
      return interleave<1>(block.scales, kGroupsPerBlock, lane, stored);
    case GridScales::two_level:
      interleave<2>(block.halves, 1, lane, stored);
      return interleave<1>(block.scales, scales_per_block(format.codes), lane, stored + kPanelWordBytes / 2);
    case GridScales::two_level_with_minimum:
      interleave<2>(block.halves, 2, lane, stored);
      return interleave<4>(six_bit_fields(block).data(), 3, lane, stored + kPanelWordBytes);
  }
}

void order_in_runs(GridBlock& block, int group_inputs, int groups_per_run) {
  const std::array codes = std::to_array(block.codes);
  for (int group = 0; group < kGridBlock / group_inputs; ++group) {
    std::uint8_t* first = block.codes + place_in_runs(group, 0, group_inputs, groups_per_run);
    for (int input = 0; input < group_inputs; input += 2) {
      std::memcpy(first + place_in_runs(0, input, group_inputs, groups_per_run), &codes[group * group_inputs + input],
                  2);
    }
  }
}

void pack_grid_row(GridFormat format, const GridBlock* blocks, int groups, int lane, std::byte* packed) {
  const int group_bytes = grid_group_bytes(format.codes);
  for (int group = 0; group < groups; ++group) {
    const GridBlock& block = blocks[group / kGroupsPerBlock];
    const std::ptrdiff_t in_block = group % kGroupsPerBlock;
    if (in_block == 0) {
      pack_scales(format, block, lane, packed);
      packed += grid_scale_bytes(format);
    }
    GroupWords words;
    std::memcpy(words.data(), block.codes + in_block * kGridGroup, sizeof words);
    interleave<4>(stored_words(format.codes, words).data(), group_bytes / kPanelWordBytes, lane, packed);
    packed += group_bytes;
  }
}

}  // namespace

void pack_grid_panel(const WeightSection& section, GridFormat format, int groups_per_run, int panel,
                     std::byte* packed) {
  const std::ptrdiff_t blocks_per_row = divide_up(section.depth(), kGridBlock);
  std::vector<GridBlock> blocks(kPanelColumns * blocks_per_row);
  for (const SourceRows& source : sources_of(section, panel * kPanelColumns, kPanelColumns)) {
    source.part->weight.read_grid(source.first, source.count, blocks.data());
    if (has_integer_scales(format) && groups_per_run > 1) {
      for (GridBlock& block : std::span(blocks).first(source.count * blocks_per_row)) {
        order_in_runs(block, inputs_per_scale(format.codes), groups_per_run);
      }
    }
    for (int row = 0; row < source.count; ++row) {
      pack_grid_row(format, &blocks[row * blocks_per_row], section.depth() / kGridGroup, source.lane + row, packed);
    }
  }
}

}  // namespace quire::accel::cpu
