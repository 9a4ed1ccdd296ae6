#pragma once

#include <cstdint>
#include <vector>

#include "accel/backend.h"

// How a layer's weights lie on the device. Each format takes the bits that it has on the CPU.
namespace quire::accel::board {

// The first of each are those of grid.h. int8 is {bits8, of_column}, and int4 is {table4, of_column}.
enum class WeightCodes : std::uint32_t { bits4, bits5, bits6, bits8, nonlinear4, float4, table4, halves };
enum class WeightScales : std::uint32_t { half, exponent, two_level, two_level_with_minimum, of_column };

struct WeightFormat {
  WeightCodes codes;
  WeightScales scales;

  bool is_halves() const { return codes == WeightCodes::halves; }
  bool is_on_grid() const { return scales != WeightScales::of_column; }
  bool is_rotated() const { return !is_halves() && !is_on_grid(); }
  // Of the codes, beyond their nibbles.
  int high_bits() const { return codes == WeightCodes::bits6 ? 2 : codes == WeightCodes::bits5 ? 1 : 0; }
  // Of one output: for each group, the bits in `scales`, and for each block of eight groups, those in `blocks`.
  int scale_bits() const;
  int block_bits() const;
  // The inputs, with their padding.
  int depth(int inputs) const;
};

// The parts of a layer share their input, so either all are on grids, or all have one format.
WeightFormat format_of(const LinearSpec& spec, const Projection& part, execution::Precision precision);

inline constexpr int kPanelColumns = 16;
inline constexpr int kPanelHeaderWords = 2 * kPanelColumns;

// A panel holds 16 outputs, and everything in it has the outputs last, so that neighbouring invocations read
// neighbouring memory. It starts with each output's bias and scale. Then come the codes of each group of 32 inputs:
// fp16 in pairs of words, and integers in pieces of four words, in which a word of nibbles holds two words of bytes.
// All counts are of words, and shaders/linear/panels.glsl has the same fields.
struct PanelLayout {
  PanelLayout(WeightFormat format, int inputs);

  Bytes panel_bytes() const { return words * sizeof(std::uint32_t); }
  // A slab is as many whole panels as one binding and one dispatch reach.
  int slab_outputs() const;
  Bytes slab_bytes(int outputs) const;

  std::uint32_t groups;
  std::uint32_t first;  // of a slab, before its panels: int4's tables
  std::uint32_t words;
  // These count from the start of a panel.
  std::uint32_t extras;   // a word for each high bit of the codes, or int4's choices of table
  std::uint32_t scales;   // with a minimum: the low byte of the twelve bits of the two
  std::uint32_t nibbles;  // the rest of those
  std::uint32_t blocks;
};

// A layer's pieces are its input's gains and biases, if it has any, and then the slabs of each part. They share as few
// allocations as can be.
struct LayerPieces {
  struct Piece {
    std::size_t allocation;
    Bytes offset;
    Bytes bytes;
  };

  // Refuses what the board cannot hold.
  LayerPieces(const LinearSpec& spec, execution::Precision precision);

  Bytes charge() const;

  bool has_affine;
  std::vector<Piece> pieces;
  std::vector<Bytes> allocations;

 private:
  void add(Bytes bytes);
};

}  // namespace quire::accel::board
