// Llama and SmolLM2.

#include <algorithm>

#include "base/error.h"
#include "models/families/parts/decoder_builder.h"

namespace quire::models {

Blueprint describe_llama(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(config, checkpoint, {});
  // transformers would ignore the window, so the model that was meant cannot be told.
  const bool has_window =
      config.flag("use_sliding_window").value_or(true) && read_window(config, builder.context(), 0) > 0;
  const std::vector<bool> slides =
      read_layer_types(config, builder.shape().layers, "sliding_attention", [&](int) { return has_window; });
  if (std::ranges::count(slides, true) > 0) {
    reject("{}: Llama has no sliding_window shorter than the context, and no layer_types other than full_attention",
           config.origin());
  }
  const bool biased = config.flag("attention_bias").value_or(false);
  builder.add_rope();
  for (int layer = 0; layer < builder.shape().layers; ++layer)
    builder.add_usual_layer({.qkv_bias = biased, .output_bias = biased},
                            {.bias = config.flag("mlp_bias").value_or(false)});
  return std::move(builder).finish();
}

}  // namespace quire::models
