#pragma once

#include <string>
#include <vector>

namespace quire::models {

// A tensor of the makers' silero_vad_16k.safetensors, which the build embeds.
std::vector<float> silero_tensor(const std::string& name);

}  // namespace quire::models
