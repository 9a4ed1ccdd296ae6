#pragma once

#include <string_view>
#include <vector>

#include "execution/onnx/piper_model.h"

namespace quire::runtime {

// What a voice reads for IPA with spaces and punctuation: one utterance, or several if it has more than `most_ids`,
// which are then cut after a clause or else a word. A symbol that the voice has no id for is left out, as it was in
// training. Empty if that leaves no sound.
std::vector<Tokens> utterance_ids(const execution::PiperSettings& voice, std::string_view phonemes, int most_ids);

}  // namespace quire::runtime
