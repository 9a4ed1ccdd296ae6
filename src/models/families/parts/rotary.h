#pragma once

#include <optional>

#include "execution/config.h"
#include "models/decoder.h"
#include "models/weights/checkpoint.h"

namespace quire::models {

struct RopeOptions {
  double theta = 10000;  // where the config has none
  // The same, of the share of a head that is turned. Empty for a family that always turns all of it.
  std::optional<double> fraction;
  bool has_stored_factors = true;  // whether a GGUF file's rope_freqs.weight is for this embedding
};

// Either spelling of a config's RoPE settings, or else an empty object.
execution::Config rope_settings(const execution::Config& config);

// What `settings` leaves out is taken from `config`, and then from `options`.
Rope read_rope(const execution::Config& config, const execution::Config& settings, Checkpoint& checkpoint,
               int head_size, const RopeOptions& options = {});

// The context that the model was trained for before its embedding was stretched.
int original_context(const execution::Config& config, const execution::Config& settings);

}  // namespace quire::models
