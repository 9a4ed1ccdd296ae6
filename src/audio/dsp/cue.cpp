#include "audio/dsp/cue.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace quire::audio {

Clip cue_tones(int rate) {
  const int length = rate / 10;      // of a tone, and of a gap
  const float fade = 0.005F * rate;  // against clicks
  std::vector<float> samples(5 * length);
  for (int tone = 0; tone < 3; ++tone) {
    for (int at = 0; at < length; ++at) {
      const float envelope = std::min(1.F, std::min(at, length - at) / fade);
      samples[2 * tone * length + at] = 0.25F * envelope * std::sin(2 * std::numbers::pi * kCueHertz * at / rate);
    }
  }
  return to_clip(samples, rate);
}

}  // namespace quire::audio
