#include "audio/clip.h"

#include <sonic.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "audio/dsp/resampler.h"

namespace quire::audio {

Samples to_floats(std::span<const std::int16_t> samples) {
  Samples floats(samples.size());
  std::ranges::transform(samples, floats.begin(), [](std::int16_t sample) { return sample / 32768.F; });
  return floats;
}

Clip to_clip(std::span<const float> samples, int rate) {
  Clip clip{rate, std::vector<std::int16_t>(samples.size())};
  std::ranges::transform(samples, clip.samples.begin(), [](float sample) {
    return static_cast<std::int16_t>(std::lrint(std::clamp(sample * 32768, -32768.F, 32767.F)));
  });
  return clip;
}

Clip resampled(const Clip& clip, int rate) {
  if (clip.rate == rate || clip.samples.empty()) return {rate, clip.samples};
  // A second at a time, as floats of the whole would take several times the clip's memory.
  Resampler resampler(clip.rate, rate);
  Clip result{rate};
  for (std::span rest = clip.samples; !rest.empty();) {
    const std::size_t count = std::min<std::size_t>(rest.size(), clip.rate);
    Samples part;
    resampler.push(to_floats(rest.first(count)), part);
    rest = rest.subspan(count);
    if (rest.empty()) resampler.flush(part);
    std::ranges::copy(to_clip(part, rate).samples, std::back_inserter(result.samples));
  }
  return result;
}

void append(Clip& whole, const Clip& part) {
  if (part.samples.empty()) return;
  if (whole.samples.empty() || whole.rate < part.rate) whole = resampled(whole, part.rate);
  const Clip added = resampled(part, whole.rate);
  whole.samples.insert(whole.samples.end(), added.samples.begin(), added.samples.end());
}

// The synthesisers' own controls would not do: espeak-ng goes no slower than 0.46.
Clip at_speed(Clip clip, float speed) {
  if (std::abs(speed - 1) < 0.005F || clip.samples.empty()) return clip;
  const std::unique_ptr<sonicStreamStruct, void (*)(sonicStream)> stream(sonicCreateStream(clip.rate, 1),
                                                                         sonicDestroyStream);
  if (!stream) throw std::bad_alloc();
  sonicSetSpeed(stream.get(), speed);
  if (sonicWriteShortToStream(stream.get(), clip.samples.data(), static_cast<int>(clip.samples.size())) == 0 ||
      sonicFlushStream(stream.get()) == 0) {
    throw std::bad_alloc();
  }
  clip.samples.resize(sonicSamplesAvailable(stream.get()));
  sonicReadShortFromStream(stream.get(), clip.samples.data(), static_cast<int>(clip.samples.size()));
  return clip;
}

}  // namespace quire::audio
