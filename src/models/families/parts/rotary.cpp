#include "models/families/parts/rotary.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "base/error.h"
#include "models/families/parts/family.h"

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

// Without a factor of its own, the embedding is stretched to the config's context.
double stretch_factor(const execution::Config& config, const execution::Config& settings) {
  const double context = read_size(config, execution::Field::context, 1);
  return read_positive(settings, "factor", context / original_context(config, settings));
}

// YaRN blends as Llama 3 does, but evenly over the pairs between two counts of turns. It also sharpens attention.
void stretch_as_yarn(const execution::Config& config, const execution::Config& settings, double theta, Rope& rope) {
  const double factor = stretch_factor(config, settings);
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](std::string_view key, double fallback) {
    const double turns = settings.number(key).value_or(0) == 0 ? fallback : read_positive(settings, key, fallback);
    return pairs * std::log(original_context(config, settings) / (turns * 2 * std::numbers::pi)) / std::log(theta);
  };
  if (theta <= 1) reject("{}: YaRN needs a rope_theta above 1", settings.origin());
  const bool truncates = settings.flag("truncate").value_or(true);
  const double fast = pair_that_turns("beta_fast", 32);
  const double slow = pair_that_turns("beta_slow", 1);
  const double low = std::max(truncates ? std::floor(fast) : fast, 0.);
  const double high = std::min(truncates ? std::ceil(slow) : slow, 2 * pairs - 1);
  for (std::size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double stretched = std::clamp((static_cast<double>(pair) - low) / (high == low ? 0.001 : high - low), 0., 1.);
    rope.frequencies[pair] *= static_cast<float>(std::lerp(1., 1 / factor, stretched));
  }
  const auto sharpening = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double weight = settings.number("mscale").value_or(0);
  const double common_weight = settings.number("mscale_all_dim").value_or(0);
  const bool has_weights = weight != 0 && common_weight != 0;
  rope.amplitude = read_positive(settings, "attention_factor",
                                 has_weights ? sharpening(weight) / sharpening(common_weight) : sharpening(1));
}

void divide_by(const execution::Config& config, std::string_view name, std::span<const float> factors,
               std::vector<float>& frequencies) {
  for (std::size_t at = 0; at < factors.size(); ++at) {
    if (factors[at] <= 0) reject("{}: {} must be positive", config.origin(), name);
    frequencies[at] /= factors[at];
  }
}

// `length` is "short" or "long". A GGUF file has the factors as a tensor.
void divide_by_longrope_factors(const execution::Config& settings, Checkpoint& checkpoint, std::string_view length,
                                std::vector<float>& frequencies) {
  const std::string key = fmt::format("{}_factor", length);
  const std::string tensor = fmt::format("rope_factors_{}.weight", length);
  if (checkpoint.stores(tensor))
    return divide_by(settings, tensor, checkpoint.vector(tensor, static_cast<int>(frequencies.size())), frequencies);
  const nlohmann::json factors = settings.json().value(key, nlohmann::json());
  const auto is_number = [](const nlohmann::json& factor) { return factor.is_number(); };
  if (!factors.is_array() || factors.size() != frequencies.size() ||
      !std::all_of(factors.begin(), factors.end(), is_number))
    reject("{}: {} must be a list of {} numbers", settings.origin(), key, frequencies.size());
  divide_by(settings, key, factors.get<std::vector<float>>(), frequencies);
}

void stretch_as_longrope(const execution::Config& config, const execution::Config& settings, Checkpoint& checkpoint,
                         Rope& rope) {
  rope.long_frequencies = rope.frequencies;
  divide_by_longrope_factors(settings, checkpoint, "short", rope.frequencies);
  divide_by_longrope_factors(settings, checkpoint, "long", rope.long_frequencies);
  rope.longest_short_sequence = original_context(config, settings);
  const double factor = stretch_factor(config, settings);
  const double sharpening = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(rope.longest_short_sequence));
  rope.amplitude = read_positive(settings, "attention_factor", sharpening);
}

}  // namespace

execution::Config rope_settings(const execution::Config& config) {
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (const auto settings = config.child(key); settings && !settings->json().empty()) return *settings;
  }
  return {nlohmann::json::object(), config.origin()};
}

int original_context(const execution::Config& config, const execution::Config& settings) {
  constexpr std::string_view kKey = "original_max_position_embeddings";
  return read_size(config.has(kKey) ? config : settings, execution::Field::context, kKey,
                   read_size(config, execution::Field::context, 1));
}

Rope read_rope(const execution::Config& config, const execution::Config& settings, Checkpoint& checkpoint,
               int head_size, const RopeOptions& options) {
  refuse_flag(config, "rope_interleaved");
  const auto setting = [&](std::string_view key, double fallback) {
    const execution::Config& holder = settings.has(key) ? settings : config;
    read_positive(holder, key, fallback);
    return holder.number(key).value_or(fallback);
  };
  const std::string type = settings.text(settings.has("rope_type") ? "rope_type" : "type").value_or("default");
  const double fraction = setting("partial_rotary_factor", options.fraction.value_or(1));
  if (fraction > 1 || (fraction != 1 && !options.fraction))
    reject("{}: a partial_rotary_factor of {} is not supported", config.origin(), fraction);
  const int turned = static_cast<int>(head_size * fraction);
  // A proportional embedding pairs the halves of the whole head, and leaves its slowest pairs unturned.
  const int paired = type == "proportional" ? head_size : turned;
  if (paired % 2 != 0 || paired == 0)
    reject("{}: a rotary embedding needs an even head size, not {}", config.origin(), paired);

  const auto theta = static_cast<float>(setting("rope_theta", options.theta));
  Rope rope{.frequencies = std::vector<float>(paired / 2)};
  for (int pair = 0; pair < turned / 2; ++pair)
    rope.frequencies[pair] = 1 / std::pow(theta, static_cast<float>(2 * pair) / static_cast<float>(paired));
  // A GGUF file has Llama 3's stretching, and Gemma 4's unturned pairs, as a tensor.
  if (const std::string name = "rope_freqs.weight"; options.has_stored_factors && checkpoint.stores(name))
    divide_by(config, name, checkpoint.vector(name, paired / 2), rope.frequencies);

  if (type == "linear" || (type == "proportional" && settings.has("factor"))) {
    for (float& frequency : rope.frequencies) frequency /= required_positive(settings, "factor");
  } else if (type == "llama3") {
    stretch_as_llama3(settings, rope.frequencies);
  } else if (type == "yarn") {
    stretch_as_yarn(config, settings, theta, rope);
  } else if (type == "longrope") {
    stretch_as_longrope(config, settings, checkpoint, rope);
  } else if (type != "default" && type != "proportional" && type != "dynamic") {  // which differs beyond the context
    reject(
        "{}: rope_type \"{:.60}\" is not supported; default, dynamic, linear, llama3, longrope, proportional and yarn "
        "are",
        settings.origin(), type);
  }
  return rope;
}

}  // namespace quire::models
