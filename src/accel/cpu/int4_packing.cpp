#include "accel/cpu/int4_packing.h"

#include <algorithm>

namespace quire::accel::cpu {
namespace {

// Rounding to levels can lengthen weights that int8 would have just fitted into AVX2's narrow sums. This much room
// nearly always covers that, and the rest are rounded again with more.
constexpr float kHeadroom = 1.06F;
constexpr int kSampledBands = 64;
constexpr int kSampledPatchesPerBand = 128;

}  // namespace

Int4Packer::Band::Band(int depth)
    : rotated(depth), values(static_cast<std::size_t>(kPatchOutputs) * depth), levels(values.size()) {}

Int4Packer::Int4Packer(const WeightSection& section, std::span<const float> factors, Workers& workers)
    : kernels_(workers.kernels),
      factors_(factors),
      depth_(section.depth()),
      code_flip_(kernels_.weight_offset ^ 128),
      tables_(sample_patches(section), workers) {}

void Int4Packer::round_to_int8(const float* rows, float headroom, Band& band) const {
  for (std::ptrdiff_t row = 0; row < kPatchOutputs; ++row) {
    std::int32_t unused_sum = 0;
    auto* codes = reinterpret_cast<std::int8_t*>(&band.values[row * depth_]);
    band.scales[row] = kernels_.quantize_weights(rows + row * depth_, factors_.data(), band.rotated.data(), codes,
                                                 depth_, headroom, &unused_sum);
  }
  if (code_flip_ == 0) return;
  for (std::uint8_t& value : band.values) value ^= 128;
}

Patch Int4Packer::patch_of(const Band& band, int first_input) const {
  Patch patch;
  for (std::ptrdiff_t row = 0; row < kPatchOutputs; ++row) {
    std::memcpy(&patch[row * kPatchInputs], &band.values[row * depth_ + first_input], kPatchInputs);
  }
  return patch;
}

std::vector<Patch> Int4Packer::sample_patches(const WeightSection& section) const {
  const int all_bands = section.columns() / kPatchOutputs;
  const int bands = std::min(kSampledBands, all_bands);
  const int all_patches = depth_ / kPatchInputs;
  const int patches = std::min(kSampledPatchesPerBand, all_patches);
  std::vector<float> rows(static_cast<std::size_t>(kPatchOutputs) * depth_);
  Band band(depth_);
  std::vector<Patch> samples;
  for (int sample = 0; sample < bands; ++sample) {
    // Adding `sample` reaches both halves of a gated layer, whatever the stride.
    const int chosen = (sample * (all_bands / bands) + sample) % all_bands;
    read_columns(section, chosen * kPatchOutputs, kPatchOutputs, rows.data());
    round_to_int8(rows.data(), kHeadroom, band);
    for (int patch = 0; patch < patches; ++patch) {
      samples.push_back(patch_of(band, (patch * all_patches / patches + sample) % all_patches * kPatchInputs));
    }
  }
  return samples;
}

void Int4Packer::write_tables(std::byte* tables) const {
  for (int table = 0; table < kInt4Tables; ++table) {
    for (int level = 0; level < kInt4Levels; ++level) {
      tables[table * kInt4Levels + level] = static_cast<std::byte>(tables_[table][level] ^ code_flip_);
    }
  }
}

void Int4Packer::round_to_levels(Band& band, int first_lane, std::byte* packed) const {
  for (int input = 0; input < depth_; input += kPatchInputs) {
    const Patch patch = patch_of(band, input);
    const int table = tables_.best_for(patch);
    const std::uint8_t* nearest = tables_.nearest_in(table);
    const Int4Tables::Table levels = tables_[table];
    std::array<std::uint8_t, kPatchWeights / 2> nibbles{};
    for (std::ptrdiff_t row = 0; row < kPatchOutputs; ++row) {
      std::uint8_t* rounded = &band.levels[row * depth_ + input];
      for (int at = 0; at < 4; ++at) {
        const int low = nearest[patch[row * kPatchInputs + at]];
        const int high = nearest[patch[row * kPatchInputs + 4 + at]];
        nibbles[row * 4 + at] = low | high << 4;
        rounded[at] = levels[low];
        rounded[4 + at] = levels[high];
      }
    }
    std::byte* span = packed + static_cast<std::ptrdiff_t>(input / kSpan) * kInt4SpanBytes;
    const std::ptrdiff_t place = input % kSpan / kPatchInputs * kPanelColumns + first_lane;
    span[place / kPatchOutputs] = static_cast<std::byte>(table);
    std::memcpy(span + kInt4ChoiceBytes + 4 * place, nibbles.data(), nibbles.size());
  }
}

// Only a set whose codes are the values themselves has narrow sums.
bool Int4Packer::keeps_sums_exact(const Band& band) const {
  const auto* codes = reinterpret_cast<const std::int8_t*>(band.levels.data());
  return code_flip_ != 0 || kernels_.keeps_sums_exact(codes, kPatchOutputs * depth_);
}

void Int4Packer::pack_panel(const float* rows, std::byte* packed, float* scales, std::int32_t* sums) const {
  Band band(depth_);
  for (int lane = 0; lane < kPanelColumns; lane += kPatchOutputs) {
    float headroom = 1;
    do {
      headroom *= kHeadroom;
      round_to_int8(rows + static_cast<std::ptrdiff_t>(lane) * depth_, headroom, band);
      round_to_levels(band, lane, packed);
    } while (!keeps_sums_exact(band));

    for (std::ptrdiff_t row = 0; row < kPatchOutputs; ++row) {
      std::int32_t sum = 0;
      std::int64_t squares = 0;
      std::int64_t products = 0;
      for (std::ptrdiff_t at = row * depth_; at < (row + 1) * depth_; ++at) {
        const int value = band.values[at] - 128;
        const int level = band.levels[at] - 128;
        sum += level;
        squares += std::int64_t{value} * value;
        products += std::int64_t{value} * level;
      }
      // Levels are means, so they shrink a row a little. That bias would add up over the layers.
      const float gain = products > 0 ? static_cast<float>(squares) / static_cast<float>(products) : 1;
      scales[lane + row] = band.scales[row] * gain;
      sums[lane + row] = sum;
    }
  }
}

}  // namespace quire::accel::cpu
