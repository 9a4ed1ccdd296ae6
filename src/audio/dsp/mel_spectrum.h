#pragma once

#include <functional>
#include <span>
#include <vector>

namespace quire::audio {

// The power in each band of Slaney's mel scale, at 16 kHz. Threads may share it.
class MelSpectrum {
 public:
  using FillFrame = std::function<void(int index, std::span<float> frame)>;

  MelSpectrum(int bins, int fft_size);

  int bins() const { return static_cast<int>(filters_.size()); }

  // Appends [frames][bins]. `fill` writes each windowed frame of `samples`, over zeros or over the frame before.
  void measure(std::span<const float> samples, int frames, const FillFrame& fill, std::vector<float>& powers) const;

 private:
  // One triangle, which covers only a few frequencies.
  struct Filter {
    int first_frequency;
    std::vector<float> weights;
  };

  std::vector<Filter> filters_;
  int fft_size_;
};

}  // namespace quire::audio
