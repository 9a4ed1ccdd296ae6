#pragma once

#include <cstdint>
#include <vector>

#include "base/token.h"
#include "models/vits/signal_program.h"
#include "models/vits/vits.h"

// Speaking takes one program for the text, and then one for each passage of the sound. A program refers to the
// arguments that it was made from, so those must outlive it.
namespace quire::models {

struct VitsScales {
  float noise = 0;  // of the latent frames
  float length = 1;
  float duration_noise = 0;
};

struct VitsUtterance {
  Tokens ids;  // at least one, and at most Vits::kLongestText
  VitsScales scales;
  std::uint64_t seed = 0;

  // What the text's program finds.
  std::vector<float> prior;     // [id][means, logarithms of deviations]
  std::vector<int> frame_ends;  // [id]: the frames of all ids up to this one

  int frames() const { return frame_ends.back(); }
};

SignalProgram text_program(const Vits& network, VitsUtterance& utterance);

// The frames that the decoder takes at once, and the most in one passage.
int window_frames(const Vits& network);
int passage_frames(const Vits& network);
// Fills `samples` with the sound of those frames. It is the same bits however the utterance is cut into passages.
SignalProgram sound_program(const Vits& network, const VitsUtterance& utterance, RowSpan frames,
                            std::vector<float>& samples);

// Enough for any of those programs.
SlotSizes slot_sizes_for(const Vits& network);

}  // namespace quire::models
