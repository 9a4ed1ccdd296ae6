#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "accel/cpu/kernels.h"

namespace quire::accel::cpu {

// A run of a layer's outputs that is stored in one format.
struct WeightSection {
  std::span<const Projection> parts;
  bool gated;
  execution::Precision precision;  // unless it is on a grid
  std::optional<GridFormat> grid;

  int inputs() const { return parts.front().weight.columns; }
  // Both with their padding.
  int depth() const;
  int columns() const;

  Bytes panel_bytes() const;
  Bytes plane_bytes() const;
  // Of the planes, and of the vectors and tables that go with them.
  Bytes bytes() const;
  // Of one row of inputs, as the kernels take it.
  Bytes input_bytes() const;
};

// What a layer keeps in a model at `asked`, unless that is integers and it has a grid.
execution::Precision precision_of(const LinearSpec& spec, execution::Precision asked);

// How a layer is stored. Only weights on a grid can need several sections, as when V has more bits than Q and K.
std::vector<WeightSection> sections_of(const LinearSpec& spec, execution::Precision asked);

// Consecutive rows of a projection, and the place of the first among the outputs that were asked for.
struct SourceRows {
  const Projection* part;
  int first;
  int count;
  int lane;
};

// What `count` of a section's columns are made of. They must lie in one panel. Its padding is made of nothing.
std::vector<SourceRows> sources_of(const WeightSection& section, int first_column, int count);

// Fills [count][depth] with those columns' weights, padded with zeros.
void read_columns(const WeightSection& section, int first_column, int count, float* rows);

// Puts one output's words of kBytes into its lane of a panel.
template <int kBytes>
void interleave(const void* words, int count, int lane, std::byte* panel) {
  for (std::ptrdiff_t word = 0; word < count; ++word) {
    std::memcpy(panel + (word * kPanelColumns + lane) * kBytes, static_cast<const std::byte*>(words) + word * kBytes,
                kBytes);
  }
}

}  // namespace quire::accel::cpu
