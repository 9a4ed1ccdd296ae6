#include "models/families/rotary.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "base/error.h"
#include "models/families/family.h"

namespace quire::models {
namespace {

float required_positive(const execution::Config& rope, std::string_view key) {
  if (!rope.has(key)) reject("{} has no {}", rope.origin(), key);
  return read_positive(rope, key, 1);
}

// Slow waves are stretched by the factor, fast ones are kept, and those between are blended.
void stretch_as_llama3(const execution::Config& rope, std::vector<float>& frequencies) {
  const float factor = required_positive(rope, "factor");
  const float low = required_positive(rope, "low_freq_factor");
  const float high = required_positive(rope, "high_freq_factor");
  const float trained = required_positive(rope, "original_max_position_embeddings");
  if (high <= low) reject("{}: high_freq_factor must be above low_freq_factor", rope.origin());
  for (float& frequency : frequencies) {
    const float turns = trained * frequency / (2 * std::numbers::pi_v<float>);
    const float kept = std::clamp((turns - low) / (high - low), 0.F, 1.F);
    frequency = (1 - kept) * frequency / factor + kept * frequency;
  }
}

// A GGUF file has Llama 3's stretching as a tensor, and not in its config.
void divide_by_stored_factors(const execution::Config& config, Checkpoint& checkpoint,
                              std::vector<float>& frequencies) {
  const std::string name = "rope_freqs.weight";
  if (checkpoint.rows_of(name) == 0) return;
  const std::vector<float> factors = checkpoint.vector(name, static_cast<int>(frequencies.size()));
  for (std::size_t at = 0; at < factors.size(); ++at) {
    if (factors[at] <= 0) reject("{}: {} must be positive", config.origin(), name);
    frequencies[at] /= factors[at];
  }
}

}  // namespace

std::vector<float> rotary_frequencies(const execution::Config& config, Checkpoint& checkpoint, int head_size) {
  if (head_size % 2 != 0) reject("{}: a rotary embedding needs an even head size, not {}", config.origin(), head_size);
  refuse_flag(config, "rope_interleaved");
  std::optional<execution::Config> rope = config.child("rope_scaling");
  if (!rope || rope->json().empty()) rope = config.child("rope_parameters");
  const auto setting = [&](std::string_view key, double fallback) {
    return read_positive(rope && rope->has(key) ? *rope : config, key, fallback);
  };
  if (setting("partial_rotary_factor", 1) != 1) reject("{}: partial_rotary_factor is not supported", config.origin());

  const float theta = setting("rope_theta", 10000);
  std::vector<float> frequencies;
  for (int element = 0; element < head_size; element += 2) {
    frequencies.push_back(1 / std::pow(theta, static_cast<float>(element) / static_cast<float>(head_size)));
  }
  divide_by_stored_factors(config, checkpoint, frequencies);
  if (!rope) return frequencies;
  const std::string type = rope->text(rope->has("rope_type") ? "rope_type" : "type").value_or("default");
  if (type == "linear") {
    for (float& frequency : frequencies) frequency /= required_positive(*rope, "factor");
  } else if (type == "llama3") {
    stretch_as_llama3(*rope, frequencies);
  } else if (type != "default" && type != "dynamic") {  // which departs from it only beyond the context
    reject("{}: rope_type \"{:.60}\" is not supported; default, dynamic, linear and llama3 are", rope->origin(), type);
  }
  return frequencies;
}

}  // namespace quire::models
