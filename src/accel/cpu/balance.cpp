#include "accel/cpu/balance.h"

#include <algorithm>
#include <cmath>

namespace quire::accel::cpu {
namespace {

using Channels = std::vector<float>;

// The first token is an attention sink: its state is unlike any other, and every later token attends to it. So it
// counts as this many samples.
constexpr float kFirstTokenWeight = 6;
constexpr int kMostSampledWeightRows = 96;
// Added to each channel's share of the energy, so that one which happened to be quiet in the samples keeps some range.
constexpr float kInputShareFloor = 0.6F;
constexpr float kWeightShareFloor = 0.1F;

// Each channel's share of a row's energy, over the rows added, where 1 is an even share.
class EnergyShares {
 public:
  EnergyShares(int channels, const VectorMath& math) : sums_(channels), math_(math) {}

  void add(const Channels& row, float weight) {
    const float energy = math_.dot(row, row.data());
    if (!std::isnormal(energy)) return;
    for (std::size_t at = 0; at < row.size(); ++at) sums_[at] += row[at] * row[at] * (weight / energy);
    total_ += weight / static_cast<float>(row.size());
  }
  float operator[](int channel) const { return total_ > 0 ? sums_[channel] / total_ : 1; }

 private:
  Channels sums_;
  float total_ = 0;
  const VectorMath& math_;
};

EnergyShares input_shares(const LinearSpec& spec, const VectorMath& math) {
  EnergyShares shares(spec.inputs(), math);
  float weight = kFirstTokenWeight;
  for (Channels row : spec.samples) {
    if (spec.norm) math.normalize(*spec.norm, row.data(), row.data());
    shares.add(row, weight);
    weight = 1;
  }
  return shares;
}

EnergyShares weight_shares(const LinearSpec& spec, const VectorMath& math) {
  EnergyShares shares(spec.inputs(), math);
  Channels row(spec.inputs());
  for (const Projection& part : spec.parts) {
    const int samples = std::min(kMostSampledWeightRows, part.weight.rows);
    for (int sample = 0; sample < samples; ++sample) {
      part.weight.read(sample * part.weight.rows / samples, 1, row.data());
      shares.add(row, 1);
    }
  }
  return shares;
}

}  // namespace

std::vector<float> channel_factors(const LinearSpec& spec, int depth, const VectorMath& math) {
  Channels factors(depth, 1);
  if (!spec.samples.empty()) {
    const EnergyShares inputs = input_shares(spec, math);
    const EnergyShares weights = weight_shares(spec, math);
    for (int at = 0; at < spec.inputs(); ++at) {
      // As in SmoothQuant with an alpha of one half: the square root of the ratio of the two amplitudes.
      const float energy_ratio = (inputs[at] + kInputShareFloor) / (weights[at] + kWeightShareFloor);
      factors[at] = std::sqrt(std::sqrt(energy_ratio));
    }
  }
  for (int at = 0; at < depth; ++at) factors[at] *= rotation_sign(at);
  return factors;
}

}  // namespace quire::accel::cpu
