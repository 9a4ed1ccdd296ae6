#include "models/layers/short_conv.h"

#include "accel/thread_pool.h"
#include "accel/vector_math.h"

namespace quire::models {

void ShortConv::mix(accel::Backend& backend, std::span<const RecurrentRun> runs, accel::HostRows projected,
                    accel::HostRows mixed) const {
  constexpr int kChannelsPerTask = 512;
  const accel::VectorMath& math = backend.math();
  const int slices = divide_up(width, kChannelsPerTask);
  backend.threads().run(static_cast<int>(runs.size()) * slices, [&](int task, int /*thread*/) {
    const int first = task % slices * kChannelsPerTask;
    const int channels = std::min(kChannelsPerTask, width - first);
    const auto advance = [&](float* history, int first_row, int rows) {
      const accel::VectorMath::Convolution convolution{
          .weights = &weights[first], .weight_stride = width, .taps = taps, .channels = channels, .history = history};
      for (int row = first_row; row < first_row + rows; ++row) {
        const float* const b = projected[row] + first;
        const float* const c = b + width;
        const float* const x = c + width;
        const std::span<float> output(mixed[row] + first, channels);
        std::copy_n(b, channels, output.begin());
        math.multiply_each(output, x);
        math.convolve(convolution, output.data(), output.data());
        if (!bias.empty()) math.add(output, &bias[first], 0);
        math.multiply_each(output, c);
      }
    };
    const std::size_t kept = taps - 1;
    runs[task / slices].advance_part(state_offset + kept * first, kept * channels, advance);
  });
}

}  // namespace quire::models
