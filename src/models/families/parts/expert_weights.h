#pragma once

#include <functional>

#include "models/families/parts/decoder_builder.h"

namespace quire::models {

// A family's defaults, and then its config's values.
struct ExpertsShape {
  int experts;
  int chosen;
  int width;
};

ExpertsShape read_experts_shape(const DecoderBuilder& builder, ExpertsShape defaults);

struct ExpertWeights {
  accel::Projection gate;
  accel::Projection up;
  accel::Projection down;
};

using ExpertReader = std::function<ExpertWeights(int expert)>;

// For the layer's experts under `prefix`, whether each has tensors of its own, or they are stacked with the gates apart
// or fused. Only stacked ones with the gates apart may have biases.
ExpertReader stored_experts(DecoderBuilder& builder, const std::string& prefix, const ExpertsShape& shape,
                            const MlpNames& names = {});

// `router` has its norm and parts. The rest of the layer is for the family to fill in.
MixtureOfExperts add_experts(DecoderBuilder& builder, const ExpertsShape& shape, accel::LinearSpec router,
                             accel::Norm norm, const ExpertReader& read, accel::Activation activation);

}  // namespace quire::models
