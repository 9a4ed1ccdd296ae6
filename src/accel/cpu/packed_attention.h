#pragma once

#include <span>

#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// As Backend::packed_attention(), on the host's rows. `width` is that of the output, and so of each of Q, K and V.
void attend_within_texts(Workers& workers, int heads, int width, std::span<const PackedText> texts, HostRows qkv,
                         HostRows output);

}  // namespace quire::accel::cpu
