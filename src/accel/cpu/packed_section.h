#pragma once

#include "accel/cpu/weight_layout.h"
#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// One section of a layer, in the kernels' layout.
class PackedSection {
 public:
  // Lays it out in section.bytes() of zeroed memory, and writes nothing.
  PackedSection(const LinearSpec& spec, const WeightSection& section, std::byte* memory);

  // Reads the weights and fills the memory. The arguments are those that it was made with.
  void pack(const LinearSpec& spec, const WeightSection& section, Workers& workers) const;

  const PackedWeights& weights() const { return weights_; }
  Bytes panel_bytes() const { return panel_bytes_; }
  // [depth]: what each channel of a coded row is multiplied by before it is rounded.
  const float* input_factors() const { return input_factors_; }

 private:
  std::byte* panel(int index) const;
  void pack_rows(const Kernels& kernels, int index, float* rows, const float* factors) const;

  Bytes panel_bytes_;
  float* bias_;
  float* scales_ = nullptr;
  std::int32_t* sums_ = nullptr;
  float* input_factors_ = nullptr;
  std::byte* tables_ = nullptr;
  std::byte* planes_;
  PackedWeights weights_;
};

}  // namespace quire::accel::cpu
