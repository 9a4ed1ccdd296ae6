// Phi-3 and Phi-4: Llama with fused projections, and a rotary embedding that may be partial or LongRoPE.

#include <nlohmann/json.hpp>

#include "models/families/parts/decoder_builder.h"

namespace quire::models {

Blueprint describe_phi3(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(config, checkpoint,
                         {.width = 3072, .ffn_width = 8192, .vocabulary = 32064, .context = 4096, .epsilon = 1e-5});
  nlohmann::json settings = rope_settings(config).json();
  settings.emplace("original_max_position_embeddings", 4096);
  // The first releases had other names for LongRoPE.
  const nlohmann::json type = settings.value("rope_type", settings.value("type", nlohmann::json()));
  if (type == "su" || type == "yarn") settings["rope_type"] = "longrope";
  builder.model.decoder.ropes.push_back(
      read_rope(config, {settings, config.origin()}, checkpoint, builder.shape().head_size, {.fraction = 1}));
  const int window = read_window(config, builder.context(), 0);
  for (int layer = 0; layer < builder.shape().layers; ++layer) builder.add_usual_layer({.window = window});
  return std::move(builder).finish();
}

}  // namespace quire::models
