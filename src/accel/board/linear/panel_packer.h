#pragma once

#include <optional>
#include <span>

#include "accel/board/linear/weight_format.h"
#include "accel/cpu/int4_packing.h"

namespace quire::accel::board {

// Puts one part of a layer into panels. int8 and int4 are rounded by the CPU's own routines.
class PanelPacker {
 public:
  // `factors` are the balance's, for a rotated format. They, the part and the workers must outlive it.
  PanelPacker(const Projection& part, WeightFormat format, std::span<const float> factors, cpu::Workers& workers);

  // The PanelLayout::first words of each slab.
  std::vector<std::uint32_t> tables() const;
  // The panel of the outputs from `first`. Safe from several threads.
  std::vector<std::uint32_t> panel(int first) const;

 private:
  using Panel = std::vector<std::uint32_t>;

  std::vector<float> read_rows(int first) const;
  void pack_halves(int first, Panel& panel) const;
  void pack_int8(int first, Panel& panel) const;
  void pack_int4(int first, Panel& panel) const;
  void pack_grid(int first, Panel& panel) const;
  void put_codes(const void* codes, int group, int lane, Panel& panel) const;
  void put_scales(const GridBlock& block, int group, int lane, Panel& panel) const;

  const Projection& part_;
  WeightFormat format_;
  PanelLayout layout_;
  int depth_;
  cpu::WeightSection section_;
  std::span<const float> factors_;
  const cpu::Workers& workers_;
  std::optional<cpu::Int4Packer> int4_;
};

}  // namespace quire::accel::board
