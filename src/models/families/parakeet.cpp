#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "accel/panel_matrix.h"
#include "base/error.h"
#include "models/families/parts/family.h"

namespace quire::models {
namespace {

using execution::Field;

constexpr float kParakeetEpsilon = 1e-5F;

accel::Projection times(accel::Projection projection, float factor) {
  for (float& value : projection.bias) value *= factor;
  const accel::Matrix stored = projection.weight;
  const auto read = [stored, factor](int first, int count, float* out) {
    stored.read(first, count, out);
    for (float& value : std::span(out, static_cast<std::size_t>(count) * stored.columns)) value *= factor;
  };
  projection.weight = {.rows = stored.rows, .columns = stored.columns, .read = read};
  return projection;
}

// Reads the parts in the order in which a forward pass uses them.
class ParakeetReader {
 public:
  ParakeetReader(const execution::Config& config, const execution::Config& encoder, Checkpoint& checkpoint)
      : config_(config),
        encoder_(encoder),
        checkpoint_(checkpoint),
        shape_(read_shape(encoder)),
        attention_bias_(encoder.flag("attention_bias").value_or(true)),
        convolution_bias_(encoder.flag("convolution_bias").value_or(true)) {}

  ParakeetSpec read() && {
    spec_.model.subsampling = read_subsampling();
    spec_.model.conformer = read_conformer();
    spec_.model.transducer = read_transducer();
    return std::move(spec_);
  }

 private:
  static TransformerShape read_shape(const execution::Config& encoder) {
    const int width = read_size(encoder, Field::hidden_size, 1024);
    const int heads = read_size(encoder, Field::query_heads, 8);
    const int head_size = divided_head_size(encoder, width, heads);
    if (head_size % accel::PanelMatrix::kDepthStep != 0 || head_size > accel::kMaxPackedHeadSize) {
      reject("{}: a head's size must be a multiple of {}, up to {}, and not {}", encoder.origin(),
             accel::PanelMatrix::kDepthStep, accel::kMaxPackedHeadSize, head_size);
    }
    return {.layers = read_size(encoder, Field::layers, 24),
            .width = width,
            .query_heads = heads,
            .kv_heads = heads,
            .head_size = head_size,
            .ffn_width = read_size(encoder, Field::ffn_width, 4096)};
  }

  LinearId add(accel::LinearSpec spec) { return spec_.linears.add(std::move(spec)); }

  accel::Norm read_norm(const std::string& name) {
    return checkpoint_.layer_norm(name, shape_.width, kParakeetEpsilon);
  }

  // `shape` is [channels], and then the taps along each axis.
  DepthwiseFilter read_depthwise(const std::string& name, const std::vector<std::int64_t>& shape, bool biased) {
    const auto channels = static_cast<int>(shape.front());
    return {.weights = read_depthwise_weights(checkpoint_, name, shape),
            .bias = biased ? checkpoint_.vector(name + ".bias", channels) : std::vector<float>(channels)};
  }

  // `shape` is [outputs][inputs], and then a 1 for each axis.
  accel::Projection read_pointwise(const std::string& name, const std::vector<std::int64_t>& shape, bool biased) {
    const auto outputs = static_cast<int>(shape[0]);
    accel::Projection projection{
        .weight = checkpoint_.filters(name + ".weight", outputs, static_cast<int>(shape[1]), 1, shape)};
    if (biased) projection.bias = checkpoint_.vector(name + ".bias", outputs);
    return projection;
  }

  Subsampling read_subsampling() {
    constexpr int kKernel = Subsampling::kKernel;
    for (const auto& [key, value] :
         {std::pair("subsampling_factor", Subsampling::kFactor), std::pair("subsampling_conv_kernel_size", kKernel),
          std::pair("subsampling_conv_stride", 2)}) {
      if (encoder_.integer(key).value_or(value) != value) reject("{}: {} must be {}", encoder_.origin(), key, value);
    }
    const int channels = read_count(encoder_, "subsampling_conv_channels", 256);
    Subsampling subsampling{.mel_bins = read_count(encoder_, "num_mel_bins", 80),
                            .channels = channels,
                            .activation = read_activation(encoder_, "subsampler_hidden_act", "relu")};
    if (subsampling.mel_bins % Subsampling::kFactor != 0)
      reject("{}: num_mel_bins must be a multiple of {}", encoder_.origin(), Subsampling::kFactor);

    const auto name_of_layer = [](int index) { return fmt::format("encoder.subsampling.layers.{}", index); };
    const auto depthwise = [&](int index) {
      return read_depthwise(name_of_layer(index), {channels, kKernel, kKernel}, /*biased=*/true);
    };
    const auto pointwise = [&](int index) {
      const accel::Projection filters =
          read_pointwise(name_of_layer(index), {channels, channels, 1, 1}, /*biased=*/true);
      return add({.parts = {filters}, .activation = subsampling.activation});
    };
    subsampling.first = depthwise(0);
    subsampling.second = {.depthwise = depthwise(2), .pointwise = pointwise(3)};
    subsampling.third = {.depthwise = depthwise(5), .pointwise = pointwise(6)};

    const int width = shape_.width;
    const int bands = subsampling.mel_bins / Subsampling::kFactor;
    const std::string name = "encoder.subsampling.linear";
    accel::Projection linear{.weight = checkpoint_.filters(name + ".weight", width, channels, bands,
                                                           {width, std::int64_t{channels} * bands})};
    linear.bias = checkpoint_.vector(name + ".bias", width);
    if (encoder_.flag("scale_input").value_or(true)) linear = times(linear, std::sqrt(static_cast<float>(width)));
    subsampling.linear = add({.parts = {linear}, .window = bands, .step = bands});
    return subsampling;
  }

  Conformer read_conformer() {
    Conformer conformer{.shape = shape_,
                        .conv_taps = read_count(encoder_, "conv_kernel_size", 9),
                        .activation = read_activation(encoder_, "hidden_act", "silu")};
    if (conformer.conv_taps % 2 == 0) reject("{}: conv_kernel_size must be odd", encoder_.origin());
    conformer.layers.resize(shape_.layers);
    for (int index = 0; index < shape_.layers; ++index) {
      const std::string at = fmt::format("encoder.layers.{}.", index);
      ConformerLayer& layer = conformer.layers[index];
      layer.first_mlp = read_mlp(at, "feed_forward1", conformer.activation);
      read_attention(at, layer);
      read_convolution(at, conformer.conv_taps, layer);
      layer.second_mlp = read_mlp(at, "feed_forward2", conformer.activation);
      layer.norm_out = read_norm(at + "norm_out");
    }
    return conformer;
  }

  // In these three, `at` is the prefix of the layer's tensors.

  Mlp read_mlp(const std::string& at, const std::string& name, accel::Activation activation) {
    const accel::Norm norm = read_norm(at + "norm_" + name);
    const accel::Projection up =
        checkpoint_.projection(at + name + ".linear1", shape_.ffn_width, shape_.width, attention_bias_);
    const accel::Projection down =
        checkpoint_.projection(at + name + ".linear2", shape_.width, shape_.ffn_width, attention_bias_);
    Mlp mlp{};
    mlp.ffn_up = add({.norm = norm, .parts = {up}, .activation = activation});
    mlp.ffn_down = add({.parts = {times(down, 0.5F)}, .residual = true});
    return mlp;
  }

  void read_attention(const std::string& at, ConformerLayer& layer) {
    const int width = shape_.width;
    const auto part = [&](std::string_view name) {
      return checkpoint_.projection(fmt::format("{}self_attn.{}_proj", at, name), width, width, attention_bias_);
    };
    accel::LinearSpec qkv{.norm = read_norm(at + "norm_self_att")};
    for (const char* name : {"q", "k", "v"}) qkv.parts.push_back(part(name));
    layer.qkv_proj = add(std::move(qkv));
    layer.bias_u = checkpoint_.values(at + "self_attn.bias_u", {shape_.query_heads, shape_.head_size});
    layer.bias_v = checkpoint_.values(at + "self_attn.bias_v", {shape_.query_heads, shape_.head_size});
    spec_.relative_k_proj.push_back(checkpoint_.matrix(at + "self_attn.relative_k_proj.weight", width, width));
    layer.o_proj = add({.parts = {part("o")}, .residual = true});
  }

  void read_convolution(const std::string& at, int taps, ConformerLayer& layer) {
    const std::int64_t width = shape_.width;
    const accel::Norm norm = read_norm(at + "norm_conv");
    const accel::Projection in = read_pointwise(at + "conv.pointwise_conv1", {2 * width, width, 1}, convolution_bias_);
    layer.conv_in = add({.norm = norm, .parts = {in}});
    layer.depthwise = read_depthwise(at + "conv.depthwise_conv", {width, taps}, convolution_bias_);
    fold_batch_norm(at + "conv.norm", layer.depthwise);
    const accel::Projection out = read_pointwise(at + "conv.pointwise_conv2", {width, width, 1}, convolution_bias_);
    layer.conv_out = add({.parts = {out}, .residual = true});
  }

  // Without data, the vectors are empty.
  void fold_batch_norm(const std::string& name, DepthwiseFilter& filter) {
    const accel::Norm norm = read_norm(name);
    const std::vector<float> means = checkpoint_.vector(name + ".running_mean", shape_.width);
    const std::vector<float> variances = checkpoint_.vector(name + ".running_var", shape_.width);
    checkpoint_.pass_over(name + ".num_batches_tracked");
    for (std::size_t channel = 0; channel < variances.size(); ++channel) {
      if (variances[channel] < 0) reject("{}: {}.running_var holds a negative value", config_.origin(), name);
      const float factor = norm.gain[channel] / std::sqrt(variances[channel] + norm.epsilon);
      for (std::size_t at = channel; at < filter.weights.size(); at += variances.size()) filter.weights[at] *= factor;
      filter.bias[channel] = (filter.bias[channel] - means[channel]) * factor + norm.bias[channel];
    }
  }

  std::vector<int> read_durations() const {
    if (!config_.has("durations")) return {0, 1, 2, 3, 4};
    const std::vector<std::int64_t> durations = config_.integers("durations");
    const auto is_valid = [](std::int64_t frames) { return frames >= 0 && frames <= Conformer::kMostFrames; };
    if (durations.empty() || !std::ranges::all_of(durations, is_valid))
      reject("{}: durations must list numbers from 0 to {}", config_.origin(), Conformer::kMostFrames);
    return {durations.begin(), durations.end()};
  }

  Transducer read_transducer() {
    if (read_activation(config_, "hidden_act", "relu") != accel::Activation::relu)
      reject("{}: hidden_act must be relu", config_.origin());
    const int vocabulary = read_size(config_, Field::vocabulary, 8193);
    const std::int64_t blank = config_.integer("blank_token_id").value_or(8192);
    if (blank < 0 || blank >= vocabulary) reject("{}: blank_token_id must be below vocab_size", config_.origin());
    const int width = read_size(config_, Field::hidden_size, "decoder_hidden_size", 640);
    Transducer transducer{.width = width,
                          .blank = static_cast<int>(blank),
                          .most_tokens_in_frame = read_count(config_, "max_symbols_per_step", 10),
                          .durations = read_durations(),
                          .embed_tokens = checkpoint_.table("decoder.embedding.weight", vocabulary, width)};
    const auto linear = [&](const std::string& name, int outputs, int inputs) {
      return add({.parts = {checkpoint_.projection(name, outputs, inputs, /*biased=*/true)}});
    };
    const auto gates = [&](std::string_view source, int layer) {
      accel::Projection all{
          .weight = checkpoint_.matrix(fmt::format("decoder.lstm.weight_{}_l{}", source, layer), 4 * width, width)};
      all.bias = checkpoint_.vector(fmt::format("decoder.lstm.bias_{}_l{}", source, layer), 4 * width);
      return all;
    };
    transducer.encoder_proj = linear("encoder_projector", width, shape_.width);
    transducer.lstm.resize(read_count(config_, "num_decoder_layers", 2));
    for (int layer = 0; layer < std::ssize(transducer.lstm); ++layer) {
      transducer.lstm[layer].from_input = add({.parts = {gates("ih", layer)}});
      transducer.lstm[layer].from_hidden = add({.parts = {gates("hh", layer)}, .residual = true});
    }
    if (const std::string next = fmt::format("decoder.lstm.weight_ih_l{}", transducer.lstm.size());
        checkpoint_.stores(next))
      reject("{}: num_decoder_layers leaves no place for the tensor {}", config_.origin(), next);
    transducer.decoder_proj = linear("decoder.decoder_projector", width, width);
    transducer.head = linear("joint.head", vocabulary + static_cast<int>(transducer.durations.size()), width);
    return transducer;
  }

  const execution::Config& config_;
  const execution::Config& encoder_;
  Checkpoint& checkpoint_;
  const TransformerShape shape_;
  const bool attention_bias_;  // which the feed-forward layers follow too
  const bool convolution_bias_;
  ParakeetSpec spec_{};
};

}  // namespace

Blueprint describe_parakeet(const execution::Config& config, Checkpoint& checkpoint) {
  const std::optional<execution::Config> encoder = config.child("encoder_config");
  if (!encoder) reject("{} has no encoder_config", config.origin());
  return ParakeetReader(config, *encoder, checkpoint).read();
}

}  // namespace quire::models
