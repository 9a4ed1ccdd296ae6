#include "models/parakeet/subsampling_pass.h"

#include <array>

#include "accel/vector_math.h"
#include "models/layers/host_rows.h"

namespace quire::models {
namespace {

constexpr int kGridKernel = Subsampling::kKernel;

// The times from `first` on of a map of [times][bands] points. Points outside the map are zero.
struct FeatureMap {
  const float* data;
  std::ptrdiff_t point_stride;
  int first;
  int times;
  int bands;

  const float* at(int time, int band) const { return data + ((time - first) * bands + band) * point_stride; }
  bool holds(int time, int band) const { return time >= 0 && time < times && band >= 0 && band < bands; }
  // The times that those of the halved map are made of.
  std::pair<int, int> sources_of(int first_time, int end_time) const {
    return {std::max(2 * first_time - 1, 0), std::min(2 * end_time, times)};
  }
};

// One time of the halved map.
void convolve_time(const accel::VectorMath& math, const FeatureMap& input, const DepthwiseFilter& filter,
                   accel::Activation activation, int time, accel::HostRows output) {
  std::array<accel::VectorMath::Depthwise::Tap, std::size_t{kGridKernel} * kGridKernel> taps;
  accel::VectorMath::Depthwise sum{.taps = taps.data(),
                                   .bias = filter.bias.data(),
                                   .channels = static_cast<int>(filter.bias.size()),
                                   .activation = activation,
                                   .one_input = input.point_stride == 1};
  for (int band = 0; band < input.bands / 2; ++band) {
    sum.count = 0;
    for (int tap = 0; tap < std::ssize(taps); ++tap) {
      const int source_time = 2 * time - 1 + tap / kGridKernel;
      const int source_band = 2 * band - 1 + tap % kGridKernel;
      if (!input.holds(source_time, source_band)) continue;
      taps[sum.count] = {input.at(source_time, source_band), &filter.weights[tap * filter.bias.size()]};
      ++sum.count;
    }
    math.convolve(sum, output[band]);
  }
}

int most_points(const Subsampling& model) { return (2 * SubsamplingPass::kTileFrames + 1) * model.mel_bins / 4; }

}  // namespace

SubsamplingPass::SubsamplingPass(accel::Allocator& allocator, const Subsampling& model)
    : model_(model),
      depthwise_(allocator.allocate(most_points(model), model.channels)),
      pointwise_(allocator.allocate(most_points(model), model.channels)) {}

void SubsamplingPass::run(accel::Backend& backend, const PackedLinears& linears, std::span<const float> features,
                          accel::Rows output) {
  using enum accel::Activation;
  const accel::VectorMath& math = backend.math();
  const FeatureMap mels{.data = features.data(),
                        .point_stride = 1,
                        .first = 0,
                        .times = static_cast<int>(features.size()) / model_.mel_bins,
                        .bands = model_.mel_bins};
  FeatureMap quarter{.times = divide_up(mels.times, 4), .bands = mels.bands / 4};
  const std::pair<int, int> needed = quarter.sources_of(output.first, output.first + output.count);
  quarter.first = needed.first;

  // Each time of the second convolution computes its own three of the first, which then stay in the cache.
  int points = (needed.second - needed.first) * quarter.bands;
  accel::HostRows sums = backend.overwrite(first_rows(depthwise_, points));
  const int times = needed.second - needed.first;
  const int tasks = std::min(backend.threads().size(), times);
  backend.threads().run(tasks, [&](int task, int /*thread*/) {
    std::vector<float> values(static_cast<std::size_t>(kGridKernel) * mels.bands / 2 * sums.stride);
    const accel::HostRows halved{values.data(), sums.stride};
    FeatureMap half{
        .data = halved.data, .point_stride = halved.stride, .times = divide_up(mels.times, 2), .bands = mels.bands / 2};
    for (int index = task * times / tasks; index < (task + 1) * times / tasks; ++index) {
      const int time = quarter.first + index;
      const auto [first, end] = half.sources_of(time, time + 1);
      for (int source = first; source < end; ++source)
        convolve_time(math, mels, model_.first, model_.activation, source,
                      {halved[(source - first) * half.bands], halved.stride});
      half.first = first;
      convolve_time(math, half, model_.second.depthwise, none, time, {sums[index * quarter.bands], sums.stride});
    }
  });
  linears.apply(backend, model_.second.pointwise, first_rows(depthwise_, points), first_rows(pointwise_, points));

  const accel::HostRows mixed = backend.read(first_rows(pointwise_, points));
  quarter.data = mixed.data;
  quarter.point_stride = mixed.stride;
  const int bands = quarter.bands / 2;
  points = output.count * bands;
  sums = backend.overwrite(first_rows(depthwise_, points));
  for_each_row(backend, output.count, [&](int index) {
    convolve_time(math, quarter, model_.third.depthwise, none, output.first + index,
                  {sums[index * bands], sums.stride});
  });
  linears.apply(backend, model_.third.pointwise, first_rows(depthwise_, points), first_rows(pointwise_, points));
  linears.apply(backend, model_.linear, first_rows(pointwise_, points), output);
}

}  // namespace quire::models
