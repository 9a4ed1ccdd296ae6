// VITS as Piper exports it. Its config has no sizes, so they are read from the tensors' shapes.

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "models/families/parts/family.h"

namespace quire::models {
namespace {

constexpr int kMostVitsChannels = 4096;
constexpr int kMostVitsSymbols = 65536;
constexpr int kMostVitsTaps = 64;
constexpr int kMostVitsDilation = 256;
constexpr int kMostVitsLayers = 16;  // in any one list
constexpr int kMostSamplesPerFrame = 4096;
constexpr float kVitsNormEpsilon = 1e-5F;

class VitsReader {
 public:
  VitsReader(const execution::Config& config, Checkpoint& checkpoint)
      : config_(config),
        checkpoint_(checkpoint),
        spec_{.settings = execution::PiperSettings(config.child(execution::kPiperSettingsKey).value_or(config))} {}

  VitsSpec read() && {
    read_encoder();
    check_phoneme_ids();
    read_duration_predictor();
    read_flow();
    read_decoder();
    return std::move(spec_);
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const { reject("{}: {}", config_.origin(), cause); }

  int size_of(const std::string& tensor, std::size_t axis, int most) const {
    const std::vector<std::int64_t> shape = checkpoint_.shape_of(tensor);
    if (shape.empty()) refuse(fmt::format("it has no tensor {}, which a Piper voice has", tensor));
    if (axis >= shape.size() || shape[axis] < 1 || shape[axis] > most)
      refuse(fmt::format("dimension {} of {} must be from 1 to {}", axis, tensor, most));
    return static_cast<int>(shape[axis]);
  }

  int outputs_of(const std::string& layer) const { return size_of(layer + ".weight", 0, kMostVitsChannels); }

  // Only an odd count has a middle.
  int odd_size_of(const std::string& tensor, std::size_t axis) const {
    const int size = size_of(tensor, axis, kMostVitsTaps);
    if (size % 2 == 0) refuse(fmt::format("dimension {} of {} must be odd", axis, tensor));
    return size;
  }

  int attribute_of(const std::string& layer, std::string_view table, int most) const {
    const std::optional<execution::Config> values = config_.child(table);
    const std::int64_t value = values ? values->integer(layer).value_or(1) : 1;
    if (value < 1 || value > most) refuse(fmt::format("the {} of {} must be from 1 to {}", table, layer, most));
    return static_cast<int>(value);
  }

  // Of the layers `prefix`N`suffix`, for N = first, first + step and so on.
  int count_of(const std::string& prefix, std::string_view suffix, int first = 0, int step = 1) const {
    const auto name = [&](int index) { return fmt::format("{}{}{}.weight", prefix, first + index * step, suffix); };
    outputs_of(fmt::format("{}{}{}", prefix, first, suffix));
    int count = 1;
    while (checkpoint_.stores(name(count))) ++count;
    if (count > kMostVitsLayers) refuse(fmt::format("it has more than {} of {}", kMostVitsLayers, prefix));
    return count;
  }

  std::vector<float> table(const std::string& name, const std::vector<std::int64_t>& shape) {
    Bytes bytes = sizeof(float);
    for (const std::int64_t size : shape) bytes *= size;
    spec_.table_bytes += bytes;
    return checkpoint_.values(name, shape);
  }

  accel::Norm norm(const std::string& name, int size) {
    return {.gain = table(name + ".gamma", {size}), .bias = table(name + ".beta", {size}), .epsilon = kVitsNormEpsilon};
  }

  Filter add(FilterSpec spec) {
    spec.filter.id = static_cast<int>(spec_.filters.size());
    return spec_.filters.emplace_back(std::move(spec)).filter;
  }

  // The padding is assumed to keep the length. Without `may_spread`, the layer must have one tap.
  FilterSpec describe(const std::string& name, int outputs, int inputs, bool may_spread) {
    attribute_of(name, execution::kStridesKey, 1);
    const int taps = may_spread ? odd_size_of(name + ".weight", 2) : 1;
    const int dilation = attribute_of(name, execution::kDilationsKey, kMostVitsDilation);
    std::vector<float> bias = checkpoint_.vector(name + ".bias", outputs);
    bias.resize(outputs);
    return {.filter = {.inputs = inputs,
                       .outputs = outputs,
                       .taps = taps,
                       .dilation = dilation,
                       .reach = taps / 2 * dilation},
            .stored = checkpoint_.stack(name + ".weight", outputs, inputs, taps),
            .first_tap = [=](int, int output, int input) { return (std::ptrdiff_t{output} * inputs + input) * taps; },
            .bias = std::move(bias)};
  }

  Filter filter(const std::string& name, int outputs, int inputs) { return add(describe(name, outputs, inputs, true)); }
  Filter pointwise(const std::string& name, int outputs, int inputs) {
    return add(describe(name, outputs, inputs, false));
  }

  // A filter whose output i is the stored output origins[i], or zero where that is negative.
  static FilterSpec with_outputs(FilterSpec spec, const std::vector<int>& origins) {
    spec.filter.outputs = static_cast<int>(origins.size());
    spec.first_tap = [origins, stored = spec.first_tap](int phase, int output, int input) {
      return origins[output] < 0 ? FilterSpec::kZero : stored(phase, origins[output], input);
    };
    std::vector<float> bias(origins.size());
    for (std::size_t at = 0; at < bias.size(); ++at) bias[at] = origins[at] < 0 ? 0 : spec.bias[origins[at]];
    spec.bias = std::move(bias);
    return spec;
  }

  // The same for its inputs.
  static FilterSpec with_inputs(FilterSpec spec, const std::vector<int>& origins) {
    spec.filter.inputs = static_cast<int>(origins.size());
    spec.first_tap = [origins, stored = spec.first_tap](int phase, int output, int input) {
      return origins[input] < 0 ? FilterSpec::kZero : stored(phase, output, origins[input]);
    };
    return spec;
  }

  Filter some_outputs(const FilterSpec& spec, int first, int count) {
    std::vector<int> origins(count);
    std::iota(origins.begin(), origins.end(), first);
    return add(with_outputs(spec, origins));
  }

  void read_encoder() {
    VitsTextEncoder& encoder = spec_.network.encoder;
    encoder.symbols = size_of("enc_p.emb.weight", 0, kMostVitsSymbols);
    encoder.width = size_of("enc_p.emb.weight", 1, kMostVitsChannels);
    const int width = encoder.width;
    encoder.embeddings = table("enc_p.emb.weight", {encoder.symbols, width});
    const std::string first_table = "enc_p.encoder.attn_layers.0.emb_rel_k";
    const int distances = odd_size_of(first_table, 1);
    const int head_size = size_of(first_table, 2, width);
    if (width % head_size != 0) refuse(fmt::format("heads of {} do not divide a width of {}", head_size, width));
    encoder.heads = width / head_size;
    encoder.window = distances / 2;

    encoder.layers.resize(count_of("enc_p.encoder.attn_layers.", ".conv_q"));
    for (std::size_t index = 0; index < encoder.layers.size(); ++index) {
      const auto in = [index](std::string_view list, std::string_view part) {
        return fmt::format("enc_p.encoder.{}.{}{}", list, index, part);
      };
      const int inner = outputs_of(in("ffn_layers", ".conv_1"));
      encoder.layers[index] = {.queries = pointwise(in("attn_layers", ".conv_q"), width, width),
                               .keys = pointwise(in("attn_layers", ".conv_k"), width, width),
                               .values = pointwise(in("attn_layers", ".conv_v"), width, width),
                               .attention_output = pointwise(in("attn_layers", ".conv_o"), width, width),
                               .relative_keys = table(in("attn_layers", ".emb_rel_k"), {distances, head_size}),
                               .relative_values = table(in("attn_layers", ".emb_rel_v"), {distances, head_size}),
                               .attention_norm = norm(in("norm_layers_1", ""), width),
                               .up = filter(in("ffn_layers", ".conv_1"), inner, width),
                               .down = filter(in("ffn_layers", ".conv_2"), width, inner),
                               .feed_forward_norm = norm(in("norm_layers_2", ""), width)};
    }
    latent_ = 2 * size_of("flow.flows.0.pre.weight", 1, kMostVitsChannels);
    encoder.prior = pointwise("enc_p.proj", 2 * latent_, width);
  }

  void check_phoneme_ids() const {
    const int symbols = spec_.network.encoder.symbols;
    for (const auto& [phoneme, ids] : spec_.settings.phoneme_ids) {
      if (const Token id = std::ranges::max(ids); id >= symbols)
        refuse(
            fmt::format("its settings belong to another voice: they have the id {}, and it has {} ids", id, symbols));
    }
  }

  VitsDurationPredictor::Network read_duration_network(const std::string& prefix, int inputs, int width, int outputs) {
    VitsDurationPredictor::Network network{.input = pointwise(prefix + ".pre", width, inputs)};
    network.layers.resize(count_of(prefix + ".convs.convs_sep.", ""));
    for (std::size_t index = 0; index < network.layers.size(); ++index) {
      const auto in = [&](std::string_view list) { return fmt::format("{}.convs.{}.{}", prefix, list, index); };
      const int taps = odd_size_of(in("convs_sep") + ".weight", 2);
      network.layers[index] = {.taps = taps,
                               .dilation = attribute_of(in("convs_sep"), execution::kDilationsKey, kMostVitsDilation),
                               .weights = table(in("convs_sep") + ".weight", {width, taps}),
                               .bias = table(in("convs_sep") + ".bias", {width}),
                               .depthwise_norm = norm(in("norms_1"), width),
                               .pointwise = pointwise(in("convs_1x1"), width, width),
                               .pointwise_norm = norm(in("norms_2"), width)};
    }
    network.output = pointwise(prefix + ".proj", outputs, width);
    return network;
  }

  // Flips have the even numbers. Speaking runs the splines backwards, and has no use for the first.
  void read_duration_predictor() {
    VitsDurationPredictor& predictor = spec_.network.durations;
    const int width = outputs_of("dp.pre");
    predictor.condition = read_duration_network("dp", spec_.network.encoder.width, width, width);
    constexpr int kFirstUsedSpline = 3;
    for (int index = count_of("dp.flows.", ".pre", kFirstUsedSpline, 2); index-- > 0;) {
      const std::string prefix = fmt::format("dp.flows.{}", kFirstUsedSpline + 2 * index);
      const int knots = outputs_of(prefix + ".proj");
      if (knots % 3 != 2) refuse(fmt::format("the {} outputs of {}.proj describe no spline", knots, prefix));
      predictor.splines.push_back(read_duration_network(prefix, 1, width, knots));
    }

    const std::string scale_name =
        checkpoint_.stores(execution::kNegatedLogScale) ? execution::kNegatedLogScale : "dp.flows.0.logs";
    const std::vector<float> shifts = checkpoint_.vector("dp.flows.0.m", 2);
    const std::vector<float> logarithms = checkpoint_.vector(scale_name, 2);
    if (shifts.empty()) return;
    predictor.shift = shifts[0];
    predictor.scale = std::exp(scale_name == execution::kNegatedLogScale ? logarithms[0] : -logarithms[0]);
  }

  // With `flipped`, the coupling sees the channels in reverse order.
  VitsCoupling read_coupling(const std::string& prefix, bool flipped) {
    const int half = latent_ / 2;
    std::vector<int> read_channels(latent_, -1);
    std::vector<int> shifted_channels(latent_, -1);
    for (int at = 0; at < half; ++at) {
      read_channels[flipped ? latent_ - 1 - at : at] = at;
      shifted_channels[flipped ? half - 1 - at : half + at] = at;
    }
    const int width = outputs_of(prefix + ".pre");
    VitsCoupling coupling{.input = add(with_inputs(describe(prefix + ".pre", width, half, false), read_channels))};
    coupling.layers.resize(count_of(prefix + ".enc.in_layers.", ""));
    for (std::size_t index = 0; index < coupling.layers.size(); ++index) {
      VitsCoupling::GatedLayer& layer = coupling.layers[index];
      const FilterSpec gated = describe(fmt::format("{}.enc.in_layers.{}", prefix, index), 2 * width, width, true);
      layer.signal = some_outputs(gated, 0, width);
      layer.gate = some_outputs(gated, width, width);
      const int residuals = index + 1 < coupling.layers.size() ? width : 0;
      const FilterSpec both =
          describe(fmt::format("{}.enc.res_skip_layers.{}", prefix, index), residuals + width, width, false);
      if (residuals > 0) layer.residual = some_outputs(both, 0, width);
      layer.skip = some_outputs(both, residuals, width);
    }
    // Training added the shift, so speaking takes it away.
    FilterSpec shift = with_outputs(describe(prefix + ".post", half, width, false), shifted_channels);
    shift.factor = -1;
    for (float& value : shift.bias) value = -value;
    coupling.shift = add(std::move(shift));
    return coupling;
  }

  // Speaking runs the couplings backwards, with a flip before each.
  void read_flow() {
    const int count = count_of("flow.flows.", ".pre", 0, 2);
    if (count % 2 != 0) refuse(fmt::format("its flow has {} couplings, and quire runs only an even number", count));
    for (int index = count; index-- > 0;)
      spec_.network.flow.push_back(read_coupling(fmt::format("flow.flows.{}", 2 * index), index % 2 == 1));
  }

  Filter read_upsampler(const std::string& name, int inputs) {
    const int outputs = size_of(name + ".weight", 1, kMostVitsChannels);
    const int kernel = size_of(name + ".weight", 2, kMostVitsTaps);
    const int stride = attribute_of(name, execution::kStridesKey, kernel);
    attribute_of(name, execution::kDilationsKey, 1);
    if (kernel % stride != 0 || (kernel - stride) % 2 != 0)
      refuse(fmt::format("{} has {} taps, which do not suit its stride of {}", name, kernel, stride));
    const int taps = kernel / stride;
    const int padding = (kernel - stride) / 2;
    // A later input row meets an earlier tap of the stored kernel.
    const auto first_tap = [=](int phase, int output, int input) {
      return (std::ptrdiff_t{input} * outputs + output) * kernel + (phase + padding) % stride + kernel - stride;
    };
    return add({.filter = {.inputs = inputs,
                           .outputs = outputs,
                           .taps = taps,
                           .reach = taps - 1,
                           .phases = stride,
                           .padding = padding},
                .stored = checkpoint_.stack(name + ".weight", inputs, outputs, kernel),
                .first_tap = first_tap,
                .tap_stride = -stride,
                .bias = checkpoint_.vector(name + ".bias", outputs)});
  }

  // The high voices have two filters inside each residual connection, and the others have one.
  VitsDecoder::ResidualBlock read_block(const std::string& prefix, int width) {
    const bool is_paired = checkpoint_.stores(prefix + ".convs1.0.weight");
    const std::vector<const char*> lists = is_paired ? std::vector{"convs1", "convs2"} : std::vector{"convs"};
    VitsDecoder::ResidualBlock block{.filters_per_residual = static_cast<int>(lists.size())};
    const int count = count_of(fmt::format("{}.{}.", prefix, lists.front()), "");
    for (int index = 0; index < count; ++index) {
      for (const char* list : lists)
        block.filters.push_back(filter(fmt::format("{}.{}.{}", prefix, list, index), width, width));
    }
    return block;
  }

  // The blocks of all stages are numbered in one list.
  int blocks_per_stage(int stages) const {
    const auto has_block = [this](int index) {
      return checkpoint_.stores(fmt::format("dec.resblocks.{}.convs.0.weight", index)) ||
             checkpoint_.stores(fmt::format("dec.resblocks.{}.convs1.0.weight", index));
    };
    int count = 1;
    while (count < kMostVitsLayers && has_block(count * stages)) ++count;
    return count;
  }

  void read_decoder() {
    VitsDecoder& decoder = spec_.network.decoder;
    int width = outputs_of("dec.conv_pre");
    decoder.input = filter("dec.conv_pre", width, latent_);
    const int stages = count_of("dec.ups.", "");
    const int blocks = blocks_per_stage(stages);
    for (int index = 0; index < stages; ++index) {
      VitsDecoder::Stage& stage = decoder.stages.emplace_back();
      stage.upsampler = read_upsampler(fmt::format("dec.ups.{}", index), width);
      width = stage.upsampler.outputs;
      decoder.samples_per_frame *= stage.upsampler.phases;
      if (decoder.samples_per_frame > kMostSamplesPerFrame)
        refuse(fmt::format("a frame has more than {} samples", kMostSamplesPerFrame));
      for (int block = 0; block < blocks; ++block)
        stage.blocks.push_back(read_block(fmt::format("dec.resblocks.{}", index * blocks + block), width));
    }
    decoder.output_taps = odd_size_of("dec.conv_post.weight", 2);
    decoder.output_weights = table("dec.conv_post.weight", {width, decoder.output_taps});
  }

  const execution::Config& config_;
  Checkpoint& checkpoint_;
  VitsSpec spec_;
  int latent_ = 0;  // channels
};

}  // namespace

Blueprint describe_piper(const execution::Config& config, Checkpoint& checkpoint) {
  return VitsReader(config, checkpoint).read();
}

}  // namespace quire::models
