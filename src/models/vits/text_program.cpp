#include <cmath>

#include "accel/vector_math.h"
#include "base/error.h"
#include "models/vits/noise.h"
#include "models/vits/relative_attention.h"
#include "models/vits/spline.h"
#include "models/vits/utterance.h"

namespace quire::models {
namespace {

// What these take for each value and for each product, in a filter's multiplications.
constexpr double kRowValueCost = 200;
constexpr double kAttentionProductCost = 8;
// No sound is that long, and the sum of all fits an int.
constexpr float kMostFramesOfPhoneme = 1e6;

class TextProgramBuilder {
 public:
  TextProgramBuilder(const Vits& network, VitsUtterance& utterance)
      : network_(network), utterance_(utterance), all_{0, static_cast<int>(utterance.ids.size())} {
    for (const VitsTextEncoder::Layer& layer : network.encoder.layers)
      margin_ = std::max({margin_, layer.up.reach, layer.down.reach});
  }

  SignalProgram build() && {
    const Signal text = add_encoder();
    add_prior(text);
    add_durations(text);
    return std::move(program_);
  }

 private:
  enum Slot { wide, hidden, first, second, third, condition, numbers };
  using RowChange = std::function<void(const SignalMachine&, int row, std::span<float> values)>;

  Signal signal(Slot slot, int channels) { return program_.signal(slot, channels, all_.widened(margin_), all_.end); }

  void add_filter(const Filter& filter, const Signal& input, const FilterOutputs& outputs) {
    program_.add_filter(filter, input, input.rows, outputs);
  }

  Signal filtered(const Filter& filter, const Signal& input, Slot slot) {
    const Signal output = signal(slot, filter.outputs);
    add_filter(filter, input, {.output = output});
    return output;
  }

  // `make` fills in one row of the signal.
  void add_rows(const Signal& signal, RowChange make) {
    const double cost = kRowValueCost * signal.length * signal.channels;
    program_.add(cost, [signal, make = std::move(make)](const SignalMachine& machine) {
      machine.clear_margins(signal, signal.rows);
      machine.for_each_part(signal.filled_rows(), [&](RowSpan part) {
        std::vector<float> values(signal.channels);
        for (int row = part.first; row < part.end; ++row) {
          make(machine, row, values);
          machine.write_row(signal, row, values.data());
        }
      });
    });
  }

  void add_norm(const Signal& signal, const accel::Norm& norm) {
    add_rows(signal, [signal, &norm](const SignalMachine& machine, int row, std::span<float> values) {
      machine.read_row(signal, row, values.data());
      machine.math().normalize(norm, values.data(), values.data());
    });
  }

  Signal add_encoder() {
    const VitsTextEncoder& encoder = network_.encoder;
    const Signal text = signal(hidden, encoder.width);
    add_rows(text, [&encoder, &ids = utterance_.ids](const SignalMachine& machine, int row, std::span<float> values) {
      std::copy_n(&encoder.embeddings[ids[row] * values.size()], values.size(), values.begin());
      machine.math().scale(values, std::sqrt(static_cast<float>(values.size())));
    });
    for (const VitsTextEncoder::Layer& layer : encoder.layers) {
      const AttentionSignals attention{.queries = filtered(layer.queries, text, first),
                                       .keys = filtered(layer.keys, text, second),
                                       .values = filtered(layer.values, text, third),
                                       .transposed = signal(wide, 2 * encoder.width)};
      program_.add(kAttentionProductCost * 2 * all_.end * all_.end * encoder.width,
                   [&encoder, &layer, attention](const SignalMachine& machine) {
                     attend_relatively(machine, encoder, layer, attention);
                   });
      add_filter(layer.attention_output, attention.queries, {.residual = text, .output = text});
      add_norm(text, layer.attention_norm);

      const Signal inner = signal(wide, layer.up.outputs);
      add_filter(layer.up, text, {.rectified = inner});
      add_filter(layer.down, inner, {.residual = text, .output = text});
      add_norm(text, layer.feed_forward_norm);
    }
    return text;
  }

  void add_prior(const Signal& text) {
    const Signal prior = filtered(network_.encoder.prior, text, wide);
    program_.add(0, [prior, &all = utterance_.prior](const SignalMachine& machine) {
      const std::size_t channels = prior.channels;
      all.resize(prior.length * channels);
      for (int row = 0; row < prior.length; ++row) machine.read_row(prior, row, &all[row * channels]);
    });
  }

  void add_separable_layer(const VitsDurationPredictor::SeparableLayer& layer, const Signal& state) {
    const Signal spread = signal(second, state.channels);
    add_rows(spread, [&layer, state](const SignalMachine& machine, int row, std::span<float> values) {
      std::ranges::copy(layer.bias, values.begin());
      std::vector<float> input(values.size());
      for (int tap = 0; tap < layer.taps; ++tap) {
        const int source = row + (tap - layer.taps / 2) * layer.dilation;
        if (source < 0 || source >= state.length) continue;
        machine.read_row(state, source, input.data());
        for (std::size_t at = 0; at < input.size(); ++at)
          values[at] += input[at] * layer.weights[at * layer.taps + tap];
      }
      machine.math().normalize(layer.depthwise_norm, values.data(), values.data());
      machine.math().gelu(values);
    });
    const Signal mixed = filtered(layer.pointwise, spread, third);
    add_rows(state, [&layer, state, mixed](const SignalMachine& machine, int row, std::span<float> values) {
      std::vector<float> change(values.size());
      machine.read_row(mixed, row, change.data());
      machine.math().normalize(layer.pointwise_norm, change.data(), change.data());
      machine.math().gelu(change);
      machine.read_row(state, row, values.data());
      machine.math().add(values, change.data(), 0);
    });
  }

  Signal add_network(const VitsDurationPredictor::Network& network, const Signal& input,
                     const std::optional<Signal>& addend, Slot output) {
    const Signal state = signal(first, network.input.outputs);
    add_filter(network.input, input, {.residual = addend, .output = state});
    for (const VitsDurationPredictor::SeparableLayer& layer : network.layers) add_separable_layer(layer, state);
    return filtered(network.output, state, output);
  }

  // The flow runs backwards, from noise. Each spline changes the second number, and the two then change places.
  void add_durations(const Signal& text) {
    const VitsDurationPredictor& predictor = network_.durations;
    const Signal context = add_network(predictor.condition, text, std::nullopt, condition);
    const Signal pairs = signal(numbers, 2);
    add_rows(pairs, [&utterance = utterance_](const SignalMachine& machine, int row, std::span<float> values) {
      std::ranges::copy(normal_pair(utterance.seed, NoiseUse::durations, row), values.begin());
      machine.math().scale(values, utterance.scales.duration_noise);
    });
    const float logit_scale = 1 / std::sqrt(static_cast<float>(context.channels));
    for (const VitsDurationPredictor::Network& spline : predictor.splines) {
      const Signal knots = add_network(spline, pairs, context, second);
      add_rows(pairs, [=](const SignalMachine& machine, int row, std::span<float> values) {
        std::vector<float> own_knots(knots.channels);
        machine.read_row(knots, row, own_knots.data());
        machine.read_row(pairs, row, values.data());
        values[1] = invert_spline(values[1], own_knots, logit_scale);
        std::swap(values[0], values[1]);
      });
    }
    program_.add(0, [pairs, &predictor, &utterance = utterance_](const SignalMachine& machine) {
      utterance.frame_ends.resize(pairs.length);
      int total = 0;
      for (int row = 0; row < pairs.length; ++row) {
        const float logarithm = (*machine.at(pairs, 0, row) - predictor.shift) * predictor.scale;
        const float frames = std::ceil(std::exp(logarithm) * utterance.scales.length);
        if (std::isnan(frames)) fail(Fault::internal, "the voice gave a duration that is not a number");
        total += static_cast<int>(std::clamp(frames, 1.F, kMostFramesOfPhoneme));
        utterance.frame_ends[row] = total;
      }
    });
  }

  const Vits& network_;
  VitsUtterance& utterance_;
  const RowSpan all_;
  int margin_ = 0;  // the rows of zeros that filters read beyond each end
  SignalProgram program_;
};

}  // namespace

SignalProgram text_program(const Vits& network, VitsUtterance& utterance) {
  return TextProgramBuilder(network, utterance).build();
}

}  // namespace quire::models
