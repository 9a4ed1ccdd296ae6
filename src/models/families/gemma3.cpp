// Gemma 3: norms on both sides of each part, and five windowed layers to a global one.

#include "models/families/parts/gemma.h"

namespace quire::models {

Blueprint describe_gemma3(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder = start_gemma(config, checkpoint, /*layers=*/26, /*vocabulary=*/262208, /*gain_offset=*/1);
  nlohmann::json global{{"rope_theta", read_positive(config, "rope_theta", 1e6)}};
  if (const auto scaling = config.child("rope_scaling")) global.update(scaling->json());
  const nlohmann::json local{{"rope_theta", read_positive(config, "rope_local_base_freq", 1e4)}};
  for (const execution::Config& settings : {gemma_rope_settings(config, "full_attention", global),
                                            gemma_rope_settings(config, "sliding_attention", local)}) {
    builder.model.decoder.ropes.push_back(read_rope(config, settings, checkpoint, builder.shape().head_size));
  }

  const int window = read_window(config, builder.context(), 4096);
  const bool biased = config.flag("attention_bias").value_or(false);
  const int period = read_count(config, "sliding_window_pattern", 6);
  for (const bool slides : read_gemma_layer_types(builder, period)) {
    SelfAttention attention =
        builder.attention({.rope = slides ? kGemmaLocalRope : kGemmaGlobalRope,
                           .window = slides ? window : 0,
                           .scale = 1 / std::sqrt(read_positive(config, "query_pre_attn_scalar", 256)),
                           .qkv_bias = biased,
                           .output_bias = biased,
                           .head_norms = true,
                           .residual = false});
    builder.add_layer({.mixer = std::move(attention),
                       .feed_forward = builder.mlp({.residual = false, .input_norm = "pre_feedforward_layernorm"}),
                       .post_mixer_norm = builder.norm("post_attention_layernorm"),
                       .post_feed_forward_norm = builder.norm("post_feedforward_layernorm")});
  }
  return std::move(builder).finish();
}

}  // namespace quire::models
