// Mistral, which is Llama with a window, and Ministral 3, whose queries grow with their position.

#include <nlohmann/json.hpp>

#include "models/families/parts/decoder_builder.h"

namespace quire::models {
namespace {

Blueprint describe_mistral_layers(DecoderBuilder builder, int usual_window) {
  const int window = read_window(builder.config, builder.context(), usual_window);
  const auto always = [](int) { return true; };
  for (const bool slides : read_layer_types(builder.config, builder.shape().layers, "sliding_attention", always))
    builder.add_usual_layer({.window = slides ? window : 0});
  return std::move(builder).finish();
}

}  // namespace

Blueprint describe_mistral(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(config, checkpoint, {.kv_heads = 8, .ffn_width = 14336, .context = 131072});
  builder.add_rope();
  return describe_mistral_layers(std::move(builder), /*usual_window=*/4096);
}

Blueprint describe_ministral3(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(config, checkpoint,
                         {.layers = 34,
                          .kv_heads = 8,
                          .head_size = 128,
                          .ffn_width = 14336,
                          .vocabulary = 131072,
                          .context = 262144,
                          .epsilon = 1e-5});
  execution::Config settings = rope_settings(config);
  if (settings.json().empty()) {
    settings = {{{"rope_type", "yarn"},
                 {"rope_theta", 1e6},
                 {"factor", 16},
                 {"original_max_position_embeddings", 16384},
                 {"attention_factor", 1},
                 {"llama_4_scaling_beta", 0.1}},
                config.origin()};
  }
  Decoder& decoder = builder.model.decoder;
  decoder.ropes.push_back(read_rope(config, settings, checkpoint, builder.shape().head_size));
  if (const double strength = settings.number("llama_4_scaling_beta").value_or(0); strength != 0)
    decoder.query_growth = {.strength = static_cast<float>(strength), .period = original_context(config, settings)};
  return describe_mistral_layers(std::move(builder), /*usual_window=*/0);
}

}  // namespace quire::models
