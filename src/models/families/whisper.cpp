#include <fmt/format.h>

#include "base/error.h"
#include "models/families/family.h"

namespace quire::models {
namespace {

using execution::Field;

constexpr float kWhisperEpsilon = 1e-5F;
constexpr int kTaps = 3;

// `side` is "encoder" or "decoder".
Shape read_side_shape(const execution::Config& config, const std::string& side) {
  const int width = read_size(config, Field::hidden_size, 384);
  const int heads = read_size(config, Field::query_heads, side + "_attention_heads", 6);
  const Shape shape{.layers = read_size(config, Field::layers, side + "_layers", 4),
                    .width = width,
                    .query_heads = heads,
                    .kv_heads = heads,
                    .head_size = divided_head_size(config, width, heads),
                    .ffn_width = read_size(config, Field::ffn_width, side + "_ffn_dim", 1536)};
  check_heads(config, shape);
  return shape;
}

// Of the four projections of an attention, only the keys' has no bias.
accel::Projection attention_part(Checkpoint& checkpoint, const std::string& attention, std::string_view part,
                                 int width) {
  return checkpoint.projection(fmt::format("{}.{}_proj", attention, part), width, width, part != "k");
}

LayerSpec read_whisper_layer(const execution::Config& config, Checkpoint& checkpoint, const Shape& shape,
                             const std::string& at) {
  const int width = shape.width;
  const auto part = [&](std::string_view name) { return attention_part(checkpoint, at + "self_attn", name, width); };
  LayerSpec spec;
  spec.qkv.norm = checkpoint.layer_norm(at + "self_attn_layer_norm", width, kWhisperEpsilon);
  spec.qkv.parts = {part("q"), part("k"), part("v")};
  spec.attention_scale = usual_attention_scale(shape);
  spec.attention_output = {.parts = {part("out")}, .residual = true};
  spec.ffn_up.norm = checkpoint.layer_norm(at + "final_layer_norm", width, kWhisperEpsilon);
  spec.ffn_up.parts = {checkpoint.projection(at + "fc1", shape.ffn_width, width, /*biased=*/true)};
  spec.ffn_up.activation = read_activation(config, "activation_function", "gelu");
  spec.ffn_down = {.parts = {checkpoint.projection(at + "fc2", width, shape.ffn_width, /*biased=*/true)},
                   .residual = true};
  return spec;
}

WhisperEncoderSpec read_encoder(const execution::Config& config, Checkpoint& checkpoint) {
  if (config.integer("max_source_positions").value_or(kEncoderPositions) != kEncoderPositions) {
    reject("{}: max_source_positions must be {}", config.origin(), kEncoderPositions);
  }
  WhisperEncoderSpec encoder{.shape = read_side_shape(config, "encoder"),
                             .mel_bins = read_size(config, Field::head_size, "num_mel_bins", 80)};
  const int width = encoder.shape.width;
  const auto convolution = [&](const std::string& name, int channels) {
    accel::LinearSpec spec{.activation = accel::Activation::gelu, .window = kTaps};
    spec.parts = {
        {checkpoint.filters(name + ".weight", width, channels, kTaps), checkpoint.vector(name + ".bias", width)}};
    return spec;
  };
  encoder.first_convolution = convolution("encoder.conv1", encoder.mel_bins);
  encoder.second_convolution = convolution("encoder.conv2", width);
  encoder.second_convolution.step = 2;
  encoder.second_convolution.residual = true;  // onto the positions
  encoder.positions = checkpoint.table("encoder.embed_positions.weight", kEncoderPositions, width);
  for (int layer = 0; layer < encoder.shape.layers; ++layer) {
    encoder.layers.push_back(
        read_whisper_layer(config, checkpoint, encoder.shape, fmt::format("encoder.layers.{}.", layer)));
  }
  encoder.final_norm = checkpoint.layer_norm("encoder.layer_norm", width, kWhisperEpsilon);
  return encoder;
}

}  // namespace

Blueprint describe_whisper(const execution::Config& config, Checkpoint& checkpoint) {
  refuse_flag(config, "scale_embedding");
  WhisperEncoderSpec encoder = read_encoder(config, checkpoint);
  const Shape shape = read_side_shape(config, "decoder");
  const int width = shape.width;
  Blueprint blueprint{.decoder = {.shape = shape, .context = read_size(config, Field::context, 448)}};
  DecoderSpec& decoder = blueprint.decoder;
  read_vocabulary(blueprint, checkpoint, "decoder.embed_tokens.weight", "proj_out.weight",
                  read_size(config, Field::vocabulary, 51865), config.flag("tie_word_embeddings").value_or(true));
  decoder.positions = checkpoint.table("decoder.embed_positions.weight", decoder.context, width);
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string at = fmt::format("decoder.layers.{}.", layer);
    const auto part = [&](std::string_view name) {
      return attention_part(checkpoint, at + "encoder_attn", name, width);
    };
    LayerSpec& spec = decoder.layers.emplace_back(read_whisper_layer(config, checkpoint, shape, at));
    spec.cross_query.norm = checkpoint.layer_norm(at + "encoder_attn_layer_norm", width, kWhisperEpsilon);
    spec.cross_query.parts = {part("q")};
    spec.cross_output = {.parts = {part("out")}, .residual = true};
    accel::LinearSpec& cross_kv = encoder.cross_kv.emplace_back();
    cross_kv.norm = encoder.final_norm;
    cross_kv.parts = {part("k"), part("v")};
  }
  decoder.final_norm = checkpoint.layer_norm("decoder.layer_norm", width, kWhisperEpsilon);
  blueprint.encoder = std::move(encoder);
  return blueprint;
}

}  // namespace quire::models
