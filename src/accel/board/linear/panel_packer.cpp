#include "accel/board/linear/panel_packer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace quire::accel::board {
namespace {

static_assert(kPanelColumns == cpu::kPanelColumns);

constexpr std::uint32_t kInEachByte = 0x01010101;
constexpr int kPieceWords = 4;

// Number `index` of the fields of that many bits from a word on. It must still be zero.
void put_field(std::uint32_t* words, int index, int bits, std::uint32_t value) {
  words[index * bits / 32] |= value << index * bits % 32;
}

std::uint32_t* piece_at(std::vector<std::uint32_t>& panel, int piece, int lane) {
  return &panel[kPanelHeaderWords + (piece * kPanelColumns + lane) * kPieceWords];
}

void put_scale(std::vector<std::uint32_t>& panel, int lane, float scale) {
  panel[2 * lane + 1] = std::bit_cast<std::uint32_t>(scale);
}

}  // namespace

PanelPacker::PanelPacker(const Projection& part, WeightFormat format, std::span<const float> factors,
                         cpu::Workers& workers)
    : part_(part),
      format_(format),
      layout_(format, part.weight.columns),
      depth_(format.depth(part.weight.columns)),
      section_{.parts = {&part, 1}, .gated = false, .precision = execution::Precision::int4},
      factors_(factors),
      workers_(workers) {
  if (format.codes == WeightCodes::table4) int4_.emplace(section_, factors, workers);
}

std::vector<std::uint32_t> PanelPacker::tables() const {
  std::vector<std::uint32_t> words(layout_.first);
  if (int4_) int4_->write_tables(reinterpret_cast<std::byte*>(words.data()));
  for (std::uint32_t& word : words) word ^= workers_.kernels.weight_offset * kInEachByte;
  return words;
}

std::vector<std::uint32_t> PanelPacker::panel(int first) const {
  Panel panel(layout_.words);
  for (int lane = 0; lane < std::min(kPanelColumns, part_.weight.rows - first); ++lane) {
    if (!part_.bias.empty()) panel[std::size_t{2} * lane] = std::bit_cast<std::uint32_t>(part_.bias[first + lane]);
    put_scale(panel, lane, 1);
  }
  if (format_.is_halves()) {
    pack_halves(first, panel);
  } else if (format_.is_on_grid()) {
    pack_grid(first, panel);
  } else if (format_.codes == WeightCodes::table4) {
    pack_int4(first, panel);
  } else {
    pack_int8(first, panel);
  }
  return panel;
}

// [kPanelColumns][section_.depth()], padded with zeros.
std::vector<float> PanelPacker::read_rows(int first) const {
  std::vector<float> rows(std::size_t{kPanelColumns} * section_.depth());
  cpu::read_columns(section_, first, kPanelColumns, rows.data());
  return rows;
}

void PanelPacker::pack_halves(int first, Panel& panel) const {
  const std::vector<float> rows = read_rows(first);
  std::vector<std::uint16_t> halves(depth_);
  for (int lane = 0; lane < kPanelColumns; ++lane) {
    workers_.math.narrow_to_halves(std::span(rows).subspan(Bytes(lane) * section_.depth(), depth_), halves.data());
    cpu::interleave<4 * sizeof halves[0]>(halves.data(), depth_ / 4, lane,
                                          reinterpret_cast<std::byte*>(&panel[kPanelHeaderWords]));
  }
}

void PanelPacker::pack_int8(int first, Panel& panel) const {
  std::vector<float> rows = read_rows(first);
  std::vector<std::uint32_t> codes(depth_ / 4);
  for (int lane = 0; lane < kPanelColumns; ++lane) {
    float* row = &rows[Bytes(lane) * depth_];
    std::int32_t unused_sum = 0;
    put_scale(panel, lane,
              workers_.kernels.quantize_weights(row, factors_.data(), row, reinterpret_cast<std::int8_t*>(codes.data()),
                                                depth_,
                                                /*headroom=*/1, &unused_sum));
    for (std::uint32_t& word : codes) word ^= workers_.kernels.weight_offset * kInEachByte;
    for (int at = 0; at < depth_; at += kGridGroup) put_codes(&codes[at / 4], at / kGridGroup, lane, panel);
  }
}

// The CPU's panel has the same nibbles and choices in another order: see cpu/kernels.h.
void PanelPacker::pack_int4(int first, Panel& panel) const {
  std::vector<std::byte> packed(section_.panel_bytes());
  std::array<float, kPanelColumns> scales{};
  std::array<std::int32_t, kPanelColumns> unused_sums{};
  int4_->pack_panel(read_rows(first).data(), packed.data(), scales.data(), unused_sums.data());
  for (int lane = 0; lane < kPanelColumns; ++lane) put_scale(panel, lane, scales[lane]);
  for (int group = 0; group < depth_ / kGridGroup; ++group) {
    const std::byte* span = &packed[Bytes(group) * cpu::kInt4SpanBytes];
    for (int place = 0; place < kPieceWords * kPanelColumns; ++place) {
      const int pair = place / kPanelColumns;
      const int lane = place % kPanelColumns;
      std::memcpy(piece_at(panel, group, lane) + pair, span + cpu::kInt4ChoiceBytes + place * sizeof panel[0],
                  sizeof panel[0]);
      if (lane % cpu::kPatchOutputs != 0) continue;
      put_field(&panel[layout_.extras], group * kPanelColumns + lane + pair, 8,
                std::to_integer<std::uint32_t>(span[place / cpu::kPatchOutputs]));
    }
  }
}

void PanelPacker::pack_grid(int first, Panel& panel) const {
  const int outputs = std::min(kPanelColumns, part_.weight.rows - first);
  const int per_row = divide_up(depth_, kGridBlock);
  std::vector<GridBlock> blocks(Bytes(outputs) * per_row);
  part_.weight.read_grid(first, outputs, blocks.data());
  for (int lane = 0; lane < outputs; ++lane) {
    for (int at = 0; at < depth_; at += kGridGroup) {
      const GridBlock& block = blocks[lane * per_row + at / kGridBlock];
      put_codes(&block.codes[at % kGridBlock], at / kGridGroup, lane, panel);
      put_scales(block, at / kGridGroup, lane, panel);
    }
  }
}

// `codes` has a byte for each of the group's inputs. In a word of high bits, bit i of a byte belongs to word i of
// those.
void PanelPacker::put_codes(const void* codes, int group, int lane, Panel& panel) const {
  std::array<std::uint32_t, kGridGroup / 4> words{};
  std::memcpy(words.data(), codes, sizeof words);
  if (format_.codes == WeightCodes::bits8) {
    std::copy_n(words.begin(), kPieceWords, piece_at(panel, 2 * group, lane));
    std::copy_n(words.begin() + kPieceWords, kPieceWords, piece_at(panel, 2 * group + 1, lane));
    return;
  }
  const int planes = format_.high_bits();
  for (int word = 0; word < std::ssize(words); ++word) {
    piece_at(panel, group, lane)[word / 2] |= (words[word] & 15 * kInEachByte) << word % 2 * 4;
    for (int plane = 0; plane < planes; ++plane)
      panel[layout_.extras + (group * planes + plane) * kPanelColumns + lane] |=
          (words[word] >> (4 + plane) & kInEachByte) << word;
  }
}

void PanelPacker::put_scales(const GridBlock& block, int group, int lane, Panel& panel) const {
  const int in_block = group % kGroupsPerBlock;
  const int at = group * kPanelColumns + lane;
  const auto scale_at = [&](int index) -> std::uint32_t { return static_cast<std::uint8_t>(block.scales[index]); };
  std::uint32_t field = scale_at(in_block);
  std::uint32_t block_field = block.halves[0];
  if (format_.scales == WeightScales::half) {
    field = block.halves[in_block];
  } else if (format_.codes == WeightCodes::bits6) {
    field = scale_at(2 * in_block) | scale_at(2 * in_block + 1) << 8;
  } else if (format_.scales == WeightScales::two_level_with_minimum) {
    field |= std::uint32_t{block.minimums[in_block]} << 6;
    put_field(&panel[layout_.nibbles], at, 4, field >> 8);
    field &= 255;
    block_field |= std::uint32_t{block.halves[1]} << 16;
  }
  put_field(&panel[layout_.scales], at, format_.scale_bits(), field);
  if (format_.block_bits() > 0 && in_block == 0)
    put_field(&panel[layout_.blocks], group / kGroupsPerBlock * kPanelColumns + lane, format_.block_bits(),
              block_field);
}

}  // namespace quire::accel::board
