#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "models/families/parts/decoder_builder.h"

// What Gemma 3 and Gemma 4 share.
namespace quire::models {

// Indexes of Decoder::ropes.
inline constexpr int kGemmaGlobalRope = 0;
inline constexpr int kGemmaLocalRope = 1;

inline DecoderBuilder start_gemma(const execution::Config& config, Checkpoint& checkpoint, int layers, int vocabulary,
                                  float gain_offset) {
  // "vision" concerns images alone.
  const nlohmann::json both_ways = config.json().value("use_bidirectional_attention", nlohmann::json());
  if (both_ways == true || both_ways == "all")
    reject("{}: use_bidirectional_attention is not supported", config.origin());
  DecoderBuilder builder(config, checkpoint,
                         {.layers = layers,
                          .width = 2304,
                          .query_heads = 8,
                          .kv_heads = 4,
                          .head_size = 256,
                          .ffn_width = 9216,
                          .vocabulary = vocabulary,
                          .context = 131072,
                          .tied = true,
                          .gain_offset = gain_offset,
                          .activation_key = "hidden_activation",
                          .activation = "gelu_pytorch_tanh"});
  builder.model.decoder.embedding_scale = std::sqrt(static_cast<float>(builder.shape().width));
  if (config.has("final_logit_softcapping"))
    builder.model.logit_cap = read_positive(config, "final_logit_softcapping", 1);
  return builder;
}

// [layer]: whether it is windowed.
inline std::vector<bool> read_gemma_layer_types(const DecoderBuilder& builder, int period) {
  return read_layer_types(builder.config, builder.shape().layers, "sliding_attention",
                          [period](int layer) { return (layer + 1) % period != 0; });
}

// The settings for one type of layer in rope_parameters, on top of `defaults`.
inline execution::Config gemma_rope_settings(const execution::Config& config, std::string_view type,
                                             nlohmann::json defaults) {
  const std::optional<execution::Config> all = config.child("rope_parameters");
  if (const std::optional<execution::Config> own = all ? all->child(type) : std::nullopt) defaults.update(own->json());
  return {std::move(defaults), config.origin()};
}

}  // namespace quire::models
