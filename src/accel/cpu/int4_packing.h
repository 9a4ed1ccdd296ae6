#pragma once

#include "accel/cpu/int4_tables.h"
#include "accel/cpu/weight_layout.h"

namespace quire::accel::cpu {

// Rounds a section to int4: each row is balanced, rotated and rounded as for int8, and each patch of those codes then
// takes the nearest levels of its best table.
class Int4Packer {
 public:
  // Fits the tables to a sample of the section. `factors` are the balance's, [depth]. All three must outlive it.
  Int4Packer(const WeightSection& section, std::span<const float> factors, Workers& workers);

  void write_tables(std::byte* tables) const;
  // `rows` is [kPanelColumns][depth], and `scales` and `sums` get a value for each. Safe from several threads.
  void pack_panel(const float* rows, std::byte* packed, float* scales, std::int32_t* sums) const;

 private:
  // kPatchOutputs rows on their way to int4.
  struct Band {
    explicit Band(int depth);

    std::vector<float> rotated;        // [depth]
    std::vector<std::uint8_t> values;  // [kPatchOutputs][depth], as in a Patch
    std::vector<std::uint8_t> levels;  // the same, once rounded
    std::array<float, kPatchOutputs> scales{};
  };

  void round_to_int8(const float* rows, float headroom, Band& band) const;
  Patch patch_of(const Band& band, int first_input) const;
  std::vector<Patch> sample_patches(const WeightSection& section) const;
  void round_to_levels(Band& band, int first_lane, std::byte* packed) const;
  bool keeps_sums_exact(const Band& band) const;

  const Kernels& kernels_;
  std::span<const float> factors_;
  int depth_;
  std::uint8_t code_flip_;  // turns a value into one of the kernels' codes, or back
  Int4Tables tables_;
};

}  // namespace quire::accel::cpu
