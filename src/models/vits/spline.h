#pragma once

#include <span>

namespace quire::models {

// Inverts a monotonic rational-quadratic spline (Durkan and others, "Neural Spline Flows", 2019) that maps -5 to 5 onto
// itself, and is the identity beyond. For n bins, `knots` holds n logits of widths, n logits of heights, and n - 1
// slopes before their softplus. The logits are first multiplied by `logit_scale`.
float invert_spline(float output, std::span<const float> knots, float logit_scale);

}  // namespace quire::models
