#include <fmt/format.h>

#include "base/error.h"
#include "models/families/parts/family.h"

namespace quire::models {
namespace {

using execution::Field;

constexpr float kWhisperEpsilon = 1e-5F;
constexpr int kTaps = 3;

// `side` is "encoder" or "decoder".
TransformerShape read_side_shape(const execution::Config& config, const std::string& side) {
  const int width = read_size(config, Field::hidden_size, 384);
  const int heads = read_size(config, Field::query_heads, side + "_attention_heads", 6);
  const TransformerShape shape{.layers = read_size(config, Field::layers, side + "_layers", 4),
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

// In these three, `at` is the prefix of the layer's tensors.

SelfAttention read_whisper_attention(Checkpoint& checkpoint, LinearSpecs& linears, const TransformerShape& shape,
                                     const std::string& at) {
  const auto part = [&](std::string_view name) {
    return attention_part(checkpoint, at + "self_attn", name, shape.width);
  };
  accel::LinearSpec qkv{.norm = checkpoint.layer_norm(at + "self_attn_layer_norm", shape.width, kWhisperEpsilon)};
  for (const char* name : {"q", "k", "v"}) qkv.parts.push_back(part(name));
  SelfAttention attention{.scale = usual_attention_scale(shape)};
  attention.qkv_proj = linears.add(std::move(qkv));
  attention.o_proj = linears.add({.parts = {part("out")}, .residual = true});
  return attention;
}

// Its K and V are computed once for a window, so their projections join the encoder.
CrossAttention read_cross_attention(Checkpoint& checkpoint, WhisperSpec& model, const std::string& at) {
  const TransformerShape& shape = model.language_model.decoder.shape;
  const auto part = [&](std::string_view name) {
    return attention_part(checkpoint, at + "encoder_attn", name, shape.width);
  };
  accel::LinearSpec query{.norm = checkpoint.layer_norm(at + "encoder_attn_layer_norm", shape.width, kWhisperEpsilon)};
  query.parts.push_back(part("q"));
  CrossAttention attention{.scale = usual_attention_scale(shape), .keys = WhisperEncoder::kPositions};
  attention.q_proj = model.language_model.linears.add(std::move(query));
  attention.o_proj = model.language_model.linears.add({.parts = {part("out")}, .residual = true});

  accel::LinearSpec kv{.norm = model.encoder.final_norm};
  for (const char* name : {"k", "v"}) kv.parts.push_back(part(name));
  model.encoder.cross_kv_proj.push_back(model.encoder_linears.add(std::move(kv)));
  return attention;
}

Mlp read_whisper_mlp(Checkpoint& checkpoint, LinearSpecs& linears, const TransformerShape& shape, const std::string& at,
                     accel::Activation activation) {
  const accel::Norm norm = checkpoint.layer_norm(at + "final_layer_norm", shape.width, kWhisperEpsilon);
  const accel::Projection fc1 = checkpoint.projection(at + "fc1", shape.ffn_width, shape.width, /*biased=*/true);
  const accel::Projection fc2 = checkpoint.projection(at + "fc2", shape.width, shape.ffn_width, /*biased=*/true);
  Mlp mlp{};
  mlp.ffn_up = linears.add({.norm = norm, .parts = {fc1}, .activation = activation});
  mlp.ffn_down = linears.add({.parts = {fc2}, .residual = true});
  return mlp;
}

WhisperEncoder read_encoder(const execution::Config& config, Checkpoint& checkpoint, LinearSpecs& linears,
                            accel::Activation activation) {
  constexpr int kPositions = WhisperEncoder::kPositions;
  if (config.integer("max_source_positions").value_or(kPositions) != kPositions) {
    reject("{}: max_source_positions must be {}", config.origin(), kPositions);
  }
  WhisperEncoder encoder{.shape = read_side_shape(config, "encoder"),
                         .mel_bins = read_count(config, "num_mel_bins", 80)};
  const int width = encoder.shape.width;
  const auto convolution = [&](const std::string& name, int channels) {
    accel::Projection filters{.weight = checkpoint.filters(name + ".weight", width, channels, kTaps)};
    filters.bias = checkpoint.vector(name + ".bias", width);
    return accel::LinearSpec{.parts = {filters}, .activation = accel::Activation::gelu, .window = kTaps};
  };
  encoder.conv1 = linears.add(convolution("encoder.conv1", encoder.mel_bins));
  accel::LinearSpec conv2 = convolution("encoder.conv2", width);
  conv2.step = 2;
  conv2.residual = true;
  encoder.conv2 = linears.add(std::move(conv2));
  encoder.embed_positions = checkpoint.table("encoder.embed_positions.weight", kPositions, width);
  for (int layer = 0; layer < encoder.shape.layers; ++layer) {
    const std::string at = fmt::format("encoder.layers.{}.", layer);
    SelfAttention attention = read_whisper_attention(checkpoint, linears, encoder.shape, at);
    const Mlp mlp = read_whisper_mlp(checkpoint, linears, encoder.shape, at, activation);
    encoder.layers.push_back({.attention = std::move(attention), .mlp = mlp});
  }
  encoder.final_norm = checkpoint.layer_norm("encoder.layer_norm", width, kWhisperEpsilon);
  return encoder;
}

}  // namespace

Blueprint describe_whisper(const execution::Config& config, Checkpoint& checkpoint) {
  refuse_flag(config, "scale_embedding");
  const accel::Activation activation = read_activation(config, "activation_function", "gelu");
  WhisperSpec whisper{};
  whisper.encoder = read_encoder(config, checkpoint, whisper.encoder_linears, activation);

  LanguageModelSpec& model = whisper.language_model;
  Decoder& decoder = model.decoder;
  decoder.shape = read_side_shape(config, "decoder");
  decoder.context = read_size(config, Field::context, 448);
  read_embeddings(model, checkpoint, "decoder.embed_tokens.weight", "proj_out.weight",
                  read_size(config, Field::vocabulary, 51865), config.flag("tie_word_embeddings").value_or(true));
  decoder.embed_positions = checkpoint.table("decoder.embed_positions.weight", decoder.context, decoder.shape.width);
  for (int layer = 0; layer < decoder.shape.layers; ++layer) {
    const std::string at = fmt::format("decoder.layers.{}.", layer);
    SelfAttention attention = read_whisper_attention(checkpoint, model.linears, decoder.shape, at);
    attention.cache_layer = layer;
    CrossAttention cross_attention = read_cross_attention(checkpoint, whisper, at);
    cross_attention.cache_layer = layer;
    const Mlp mlp = read_whisper_mlp(checkpoint, model.linears, decoder.shape, at, activation);
    decoder.layers.push_back({.mixer = std::move(attention), .cross_attention = cross_attention, .feed_forward = mlp});
  }
  decoder.final_norm = checkpoint.layer_norm("decoder.layer_norm", decoder.shape.width, kWhisperEpsilon);
  return whisper;
}

}  // namespace quire::models
