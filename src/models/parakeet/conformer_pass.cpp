#include "models/parakeet/conformer_pass.h"

#include <algorithm>

#include "models/layers/host_rows.h"

namespace quire::models {

ConformerPass::ConformerPass(accel::Allocator& allocator, const Conformer& model)
    : model_(model),
      hidden_(allocator.allocate(Conformer::kMostFrames, model.shape.width)),
      wide_(allocator.allocate(Conformer::kMostFrames, std::max(3 * model.shape.width, model.shape.ffn_width))),
      mixed_(allocator.allocate(Conformer::kMostFrames, model.shape.width)) {}

void ConformerPass::run_module(accel::Backend& backend, const PackedLinears& linears,
                               const RelativeAttention& attention, int index, int frames) {
  enum class Module { first_mlp, attention, convolution, second_mlp };
  const ConformerLayer& layer = model_.layers[index / kModulesPerLayer];
  const accel::Rows hidden = first_rows(hidden_, frames);
  const accel::Rows wide = first_rows(wide_, frames);
  const accel::Rows mixed = first_rows(mixed_, frames);
  const auto feed_forward = [&](const Mlp& mlp) {
    linears.apply(backend, mlp.ffn_up, hidden, wide);
    linears.apply(backend, mlp.ffn_down, wide, hidden);
  };
  switch (static_cast<Module>(index % kModulesPerLayer)) {
    case Module::first_mlp:
      return feed_forward(layer.first_mlp);
    case Module::attention:
      linears.apply(backend, layer.qkv_proj, hidden, wide);
      attention.attend(backend, index / kModulesPerLayer, wide, mixed);
      return linears.apply(backend, layer.o_proj, mixed, hidden);
    case Module::convolution:
      linears.apply(backend, layer.conv_in, hidden, wide);
      convolve(backend, layer.depthwise, frames);
      return linears.apply(backend, layer.conv_out, mixed, hidden);
    case Module::second_mlp:
      feed_forward(layer.second_mlp);
      return normalize_in_place(backend, layer.norm_out, hidden);
  }
}

// Gates the values in `wide_`, and convolves them over time into `mixed_`.
void ConformerPass::convolve(accel::Backend& backend, const DepthwiseFilter& filter, int frames) {
  using Depthwise = accel::VectorMath::Depthwise;
  const accel::VectorMath& math = backend.math();
  const std::size_t width = model_.shape.width;
  const accel::HostRows values = backend.write(first_rows(wide_, frames));
  for_each_row(backend, frames, [&](int frame) {
    math.gate_by_sigmoid({values[frame], width}, values[frame] + width);
  });

  const accel::HostRows output = backend.overwrite(first_rows(mixed_, frames));
  const int reach = model_.conv_taps / 2;
  for_each_row(backend, frames, [&](int frame) {
    const int first = std::max(frame - reach, 0);
    std::vector<Depthwise::Tap> taps(std::min(frame + reach + 1, frames) - first);
    for (int tap = 0; tap < std::ssize(taps); ++tap)
      taps[tap] = {values[first + tap], &filter.weights[(first + tap - frame + reach) * width]};
    math.convolve(Depthwise{.taps = taps.data(),
                            .count = static_cast<int>(taps.size()),
                            .bias = filter.bias.data(),
                            .channels = model_.shape.width,
                            .activation = model_.activation},
                  output[frame]);
  });
}

}  // namespace quire::models
