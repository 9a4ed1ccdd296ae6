#include "models/families/parts/decoder_builder.h"

#include <fmt/format.h>

#include "base/error.h"
#include "models/weights/select_rows.h"

namespace quire::models {
namespace {

using execution::Field;

TransformerShape read_shape(const execution::Config& config, const FamilyDefaults& defaults) {
  const int width = read_size(config, Field::hidden_size, defaults.width);
  const int heads = read_size(config, Field::query_heads, defaults.query_heads);
  const bool sized = defaults.head_size || config.find(Field::head_size);
  return {.layers = read_size(config, Field::layers, defaults.layers),
          .width = width,
          .query_heads = heads,
          .kv_heads = read_size(config, Field::kv_heads, defaults.kv_heads.value_or(heads)),
          .head_size = read_size(config, Field::head_size,
                                 sized ? defaults.head_size.value_or(0) : divided_head_size(config, width, heads)),
          .ffn_width = read_size(config, Field::ffn_width, defaults.ffn_width)};
}

}  // namespace

DecoderBuilder::DecoderBuilder(const execution::Config& config, Checkpoint& checkpoint, const FamilyDefaults& defaults)
    : config(config),
      checkpoint(checkpoint),
      epsilon(read_positive(config, defaults.epsilon_key, defaults.epsilon)),
      activation(read_activation(config, defaults.activation_key, defaults.activation)),
      model{},
      shape_(read_shape(config, defaults)),
      // The converter has added it already.
      gain_offset_(is_from_gguf(config) ? 0 : defaults.gain_offset) {
  check_heads(config, shape_);
  model.decoder.shape = shape_;
  model.decoder.shape.ffn_width = 1;
  model.decoder.context = read_size(config, Field::context, defaults.context);
  read_embeddings(model, checkpoint, "embed_tokens.weight", "lm_head.weight",
                  read_size(config, Field::vocabulary, defaults.vocabulary),
                  config.flag("tie_word_embeddings").value_or(defaults.tied));
}

std::string DecoderBuilder::in_layer(std::string_view name) const {
  return fmt::format("layers.{}.{}", model.decoder.layers.size(), name);
}

void DecoderBuilder::add_rope(const RopeOptions& options) {
  model.decoder.ropes.push_back(read_rope(config, rope_settings(config), checkpoint, shape_.head_size, options));
}

accel::Norm DecoderBuilder::norm_named(const std::string& name, int size) {
  accel::Norm norm = checkpoint.rms_norm(name, size, epsilon);
  for (float& gain : norm.gain) gain += gain_offset_;
  return norm;
}

accel::Norm DecoderBuilder::norm(std::string_view name, std::optional<int> size) {
  return norm_named(in_layer(name), size.value_or(shape_.width));
}

accel::Norm DecoderBuilder::gainless_norm(int size) const {
  return {.kind = accel::Norm::Kind::rms, .gain = std::vector<float>(size, 1), .epsilon = epsilon};
}

accel::Projection DecoderBuilder::projection(std::string_view name, int outputs, int inputs, bool biased) {
  return checkpoint.projection(in_layer(name), outputs, inputs, biased);
}

std::vector<accel::Projection> DecoderBuilder::projections(std::string_view fused,
                                                           const std::vector<std::pair<std::string, int>>& names,
                                                           bool biased) {
  std::optional<accel::Projection> whole;
  if (checkpoint.stores(in_layer(fused) + ".weight")) {
    int total = 0;
    for (const auto& [name, outputs] : names) total += outputs;
    whole = projection(fused, total, shape_.width, biased);
  }
  std::vector<accel::Projection> parts;
  int first = 0;
  for (const auto& [name, outputs] : names) {
    parts.push_back(whole ? slice_outputs(*whole, first, outputs) : projection(name, outputs, shape_.width, biased));
    first += outputs;
  }
  return parts;
}

std::vector<float> DecoderBuilder::convolution_weights(std::string_view name, int channels, int taps) {
  return read_depthwise_weights(checkpoint, in_layer(name), {channels, 1, taps});
}

std::size_t DecoderBuilder::add_state(std::size_t floats) {
  const std::size_t offset = model.decoder.state_floats;
  // Even a layer that keeps nothing needs a state to point into.
  model.decoder.state_floats += std::max(floats, kStatePartFloats);
  return offset;
}

// A layer that stores nothing reads the last one of its kind that does.
int DecoderBuilder::place_in_cache(const AttentionOptions& options, int kv_heads, int head_size) {
  Decoder& decoder = model.decoder;
  const SlidingWindow own{.tokens = options.window, .kv_heads = kv_heads, .head_size = head_size};
  int& stored = options.window > 0 ? window_layers_ : full_layers_;
  if (stored == 0 && options.window > 0) decoder.window = own;
  if (stored == 0 && options.window == 0) {
    decoder.shape.kv_heads = kv_heads;
    decoder.shape.head_size = head_size;
  }
  const SlidingWindow full{.tokens = 0, .kv_heads = decoder.shape.kv_heads, .head_size = decoder.shape.head_size};
  if (own != full && own != decoder.window)
    reject("{}: layer {} has other heads than the earlier layers of its type", config.origin(), decoder.layers.size());
  if (options.input != accel::AttentionInput::q) ++stored;
  if (stored == 0)
    reject("{}: layer {} has no earlier layer of its type to share K and V with", config.origin(),
           decoder.layers.size());
  return stored - 1;
}

SelfAttention DecoderBuilder::attention(const AttentionOptions& options) {
  TransformerShape heads = shape_;
  heads.kv_heads = options.kv_heads.value_or(shape_.kv_heads);
  heads.head_size = options.head_size.value_or(shape_.head_size);
  check_heads(config, heads);
  const int size = heads.head_size;
  const int query_width = heads.query_heads * size;
  const bool has_keys = options.input != accel::AttentionInput::q;

  std::vector<std::pair<std::string, int>> names{{"self_attn.q_proj", (options.gated ? 2 : 1) * query_width}};
  if (has_keys) names.emplace_back("self_attn.k_proj", heads.kv_heads * size);
  if (options.input == accel::AttentionInput::qkv) names.emplace_back("self_attn.v_proj", heads.kv_heads * size);
  accel::LinearSpec qkv{.norm = norm(options.input_norm)};
  qkv.parts = projections(options.fused_name, names, options.qkv_bias);
  if (options.gated) {
    const accel::Projection both = qkv.parts.front();
    qkv.parts.front() = select_outputs(both, query_width, [size](int row) { return row + row / size * size; });
    qkv.parts.insert(qkv.parts.begin(),
                     select_outputs(both, query_width, [size](int row) { return row + row / size * size + size; }));
  }

  SelfAttention attention{.qkv_proj = model.linears.add(std::move(qkv)),
                          .scale = options.scale.value_or(usual_attention_scale(heads)),
                          .cache_layer = place_in_cache(options, heads.kv_heads, size),
                          .rope = options.rope,
                          .windowed = options.window > 0,
                          .input = options.input,
                          .gated = options.gated};
  if (options.head_norms) attention.q_norm = norm("self_attn.q" + options.head_norm_suffix, size);
  if (options.head_norms && has_keys) attention.k_norm = norm("self_attn.k" + options.head_norm_suffix, size);
  const accel::Projection output =
      projection("self_attn." + options.output_name, shape_.width, query_width, options.output_bias);
  attention.o_proj = model.linears.add({.parts = {output}, .residual = options.residual});
  return attention;
}

Mlp DecoderBuilder::mlp(const MlpOptions& options) {
  const int width = options.width.value_or(shape_.ffn_width);
  const std::string& prefix = options.prefix;
  model.decoder.shape.ffn_width = std::max(model.decoder.shape.ffn_width, width);
  accel::LinearSpec up{.norm = norm(options.input_norm), .activation = activation, .gated = true};
  up.parts = projections(prefix + "gate_up_proj",
                         {{prefix + options.names.gate, width}, {prefix + options.names.up, width}}, options.bias);
  const accel::Projection down = projection(prefix + options.names.down, shape_.width, width, options.bias);
  Mlp mlp{};
  mlp.ffn_up = model.linears.add(std::move(up));
  mlp.ffn_down = model.linears.add({.parts = {down}, .residual = options.residual});
  return mlp;
}

void DecoderBuilder::add_usual_layer(const AttentionOptions& attention_options, const MlpOptions& mlp_options) {
  SelfAttention mixer = attention(attention_options);
  add_layer({.mixer = std::move(mixer), .feed_forward = mlp(mlp_options)});
}

void DecoderBuilder::add_layer(DecoderLayer layer) { model.decoder.layers.push_back(std::move(layer)); }

LanguageModelSpec DecoderBuilder::finish(const std::string& final_norm) && {
  model.decoder.final_norm = norm_named(final_norm, shape_.width);
  return std::move(model);
}

}  // namespace quire::models
