#pragma once

#include <functional>
#include <span>
#include <vector>

namespace quire::audio {

// The power in each band of Slaney's mel scale, at 16 kHz. Threads may share it.
class MelSpectrum {
 public:
  using FillFrame = std::function<void(int index, std::span<float> frame)>;

  // A frame is `frame_size` samples under a Hann window of that period, and then zeros up to `fft_size`.
  MelSpectrum(int bins, int fft_size, int frame_size, int hann_period);

  int bins() const { return static_cast<int>(filters_.size()); }

  // Appends [frames][bins]. `fill` writes each frame of `samples`.
  void measure(std::span<const float> samples, int frames, const FillFrame& fill, std::vector<float>& powers) const;

 private:
  // One triangle, which covers only a few frequencies.
  struct Filter {
    int first_frequency;
    std::vector<float> weights;
  };

  std::vector<Filter> filters_;
  std::vector<float> hann_;  // [sample of a frame]
  int fft_size_;
};

}  // namespace quire::audio
