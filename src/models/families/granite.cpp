// Granite's dense models: Llama with four multipliers.

#include "models/families/parts/decoder_builder.h"

namespace quire::models {

Blueprint describe_granite(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(config, checkpoint, {});
  // Each part's result is to be multiplied by this. Dividing the whole residual stream by it does the same, since only
  // norms read the stream, and to those it matters only beside their epsilon.
  const float residual = read_positive(config, "residual_multiplier", 1);
  builder.model.decoder.embedding_scale = read_positive(config, "embedding_multiplier", 1) / residual;
  builder.epsilon /= residual * residual;

  const bool biased = config.flag("attention_bias").value_or(false);
  const AttentionOptions attention{
      .scale = read_positive(config, "attention_multiplier", 1), .qkv_bias = biased, .output_bias = biased};
  builder.add_rope();
  for (int layer = 0; layer < builder.shape().layers; ++layer)
    builder.add_usual_layer(attention, {.bias = config.flag("mlp_bias").value_or(false)});
  LanguageModelSpec model = std::move(builder).finish();
  const float logit_divisor = read_positive(config, "logits_scaling", 1);
  for (float& gain : model.decoder.final_norm.gain) gain /= logit_divisor;
  return model;
}

}  // namespace quire::models
