// SmolLM3: Llama with no rotary embedding in every fourth layer.

#include "base/error.h"
#include "models/families/parts/decoder_builder.h"

namespace quire::models {

Blueprint describe_smollm3(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(config, checkpoint,
                         {.layers = 36,
                          .width = 2048,
                          .query_heads = 16,
                          .kv_heads = 4,
                          .vocabulary = 128256,
                          .context = 32768,
                          .tied = true});
  const int layers = builder.shape().layers;
  // Despite its name, this list has 1 for a layer with RoPE.
  const std::vector<std::int64_t> listed = config.integers("no_rope_layers");
  if (!listed.empty() && std::ssize(listed) < layers)
    reject("{}: no_rope_layers must have an entry for each of the {} layers", config.origin(), layers);
  const int interval = read_count(config, "no_rope_layer_interval", 4);
  const auto has_rope = [&](int layer) { return listed.empty() ? (layer + 1) % interval != 0 : listed[layer] != 0; };
  const int window = config.flag("use_sliding_window").value_or(false) ? read_window(config, builder.context(), 0) : 0;
  const std::vector<bool> slides = read_layer_types(config, layers, "sliding_attention", std::not_fn(has_rope));

  const bool biased = config.flag("attention_bias").value_or(false);
  builder.add_rope({.theta = 2e6});
  for (int layer = 0; layer < layers; ++layer) {
    builder.add_usual_layer({.rope = has_rope(layer) ? std::optional(0) : std::nullopt,
                             .window = slides[layer] ? window : 0,
                             .qkv_bias = biased,
                             .output_bias = biased},
                            {.bias = config.flag("mlp_bias").value_or(false)});
  }
  return std::move(builder).finish();
}

}  // namespace quire::models
