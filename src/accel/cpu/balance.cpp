#include "accel/cpu/balance.h"

#include <algorithm>
#include <cmath>

namespace quire::accel::cpu {
namespace {

using Channels = std::vector<float>;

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
  // Every later token attends to the first, which is like none of them.
  float weight = 6;
  for (Channels row : spec.samples) {
    if (spec.norm) math.normalize(*spec.norm, row.data(), row.data());
    shares.add(row, std::exchange(weight, 1));
  }
  return shares;
}

EnergyShares weight_shares(const LinearSpec& spec, const VectorMath& math) {
  EnergyShares shares(spec.inputs(), math);
  Channels row(spec.inputs());
  for (const Projection& part : spec.parts) {
    const int samples = std::min(96, part.weight.rows);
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
    // The floors keep a channel that merely happened to be quiet from being trusted.
    for (int at = 0; at < spec.inputs(); ++at)
      factors[at] = std::sqrt(std::sqrt((inputs[at] + 0.6F) / (weights[at] + 0.1F)));
  }
  for (int at = 0; at < depth; ++at) factors[at] *= rotation_sign(at);
  return factors;
}

}  // namespace quire::accel::cpu
