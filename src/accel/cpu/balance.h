#pragma once

#include <vector>

#include "accel/vector_math.h"

namespace quire::accel::cpu {

// What each of a layer's `depth` input channels is divided by, and its weights multiplied by, before both are rotated
// and rounded to int8. That leaves the product as it is.
//
// Rounding errs in proportion to the lengths of the two vectors, and a few channels, much the same in every token, make
// most of an input's length. With samples to go by, each channel's size is shared out between input and weight.
std::vector<float> channel_factors(const LinearSpec& spec, int depth, const VectorMath& math);

}  // namespace quire::accel::cpu
