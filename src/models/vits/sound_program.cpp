#include <utility>

#include "accel/vector_math.h"
#include "models/vits/noise.h"
#include "models/vits/utterance.h"

// Each part of the sound is computed from the latent frames around it, with no state from the part before. A signal
// therefore has a margin on both sides, which every filter makes narrower.
namespace quire::models {
namespace {

// The decoder takes a window at a time, whose signals fit in the processors' own caches. The flow's margins are much
// wider, so it takes a whole passage.
constexpr int kWindowSamples = 8192;
constexpr int kLongestWindowFrames = 32;
constexpr int kPassageWindows = 16;

constexpr float kDecoderSlope = 0.1F;
constexpr float kLastDecoderSlope = 0.01F;
constexpr int kPlaneFloats = accel::VectorMath::kPlaneChannels;
// What these take for each value, in a filter's multiplications.
constexpr double kNoiseValueCost = 1000;
constexpr double kGateValueCost = 50;

int reach_of(const VitsDecoder::ResidualBlock& block) {
  int reach = 0;
  for (const Filter& filter : block.filters) reach += filter.reach;
  return reach;
}

// The rows that the decoder computes for some frames' samples.
struct DecoderRows {
  struct Stage {
    RowSpan upsampled;
    RowSpan output;
  };

  DecoderRows(const VitsDecoder& decoder, RowSpan frames)
      : samples{frames.first * decoder.samples_per_frame, frames.end * decoder.samples_per_frame},
        stages(decoder.stages.size()),
        input(samples.widened(decoder.output_taps / 2)) {
    for (std::size_t index = stages.size(); index-- > 0;) {
      const VitsDecoder::Stage& stage = decoder.stages[index];
      const int reach = reach_of(std::ranges::max(stage.blocks, {}, reach_of));
      stages[index] = {.upsampled = stage.upsampler.whole_phases_of(input.widened(reach)), .output = input};
      input = stage.upsampler.input_for(stages[index].upsampled);
    }
  }

  RowSpan samples;
  std::vector<Stage> stages;
  RowSpan input;  // of the first stage
};

void draw_frames(const SignalMachine& machine, const VitsUtterance& utterance, const Signal& latent, RowSpan rows) {
  const std::size_t channels = latent.channels;
  std::vector<float> frame(channels);
  for (int row = rows.first; row < rows.end; ++row) {
    const std::size_t id = std::ranges::upper_bound(utterance.frame_ends, row) - utterance.frame_ends.begin();
    const float* means = &utterance.prior[2 * channels * id];
    machine.math().exp_sum({means + channels, channels}, 0, 1, frame.data());
    for (std::size_t at = 0; at < channels; at += 2) {
      const std::array<float, 2> noise = normal_pair(utterance.seed, NoiseUse::frames, (row * channels + at) / 2);
      frame[at] *= noise[0];
      frame[at + 1] *= noise[1];
    }
    machine.math().scale(frame, utterance.scales.noise);
    machine.math().add(frame, means, 0);
    machine.write_row(latent, row, frame.data());
  }
}

// signal = tanh(signal) x sigmoid(gate)
void apply_gate(const SignalMachine& machine, const Signal& signal, const Signal& gate, RowSpan rows) {
  for (int plane = 0; plane < planes_for(signal.channels); ++plane) {
    const std::span values(machine.at(signal, plane, rows.first), static_cast<std::size_t>(rows.size()) * kPlaneFloats);
    machine.math().soft_cap(values, 1);
    machine.math().gate_by_sigmoid(values, machine.at(gate, plane, rows.first));
  }
}

// The last filter has one output, so a sample is a dot product for each plane: the rows under its taps lie together.
void write_samples(const SignalMachine& machine, const VitsDecoder& decoder, const Signal& input, RowSpan rows,
                   float* samples) {
  const std::size_t taps = decoder.output_taps;
  const std::span output(samples, rows.size());
  std::ranges::fill(output, 0.F);
  for (int plane = 0; plane < planes_for(input.channels); ++plane) {
    std::vector<float> weights(taps * kPlaneFloats);
    for (std::size_t at = 0; at < weights.size(); ++at) {
      const int channel = plane * kPlaneFloats + static_cast<int>(at % kPlaneFloats);
      if (channel < input.channels) weights[at] = decoder.output_weights[channel * taps + at / kPlaneFloats];
    }
    const float* first = machine.at(input, plane, rows.first - decoder.output_taps / 2);
    for (std::size_t at = 0; at < output.size(); ++at)
      output[at] += machine.math().dot(weights, first + at * kPlaneFloats);
  }
  machine.math().soft_cap(output, 1);
}

class SoundProgramBuilder {
 public:
  SoundProgramBuilder(const Vits& network, const VitsUtterance& utterance, RowSpan frames, std::vector<float>& samples)
      : network_(network), decoder_(network.decoder), utterance_(utterance), frames_(frames), samples_(samples) {}

  SignalProgram build() && {
    const std::size_t count = static_cast<std::size_t>(frames_.size()) * decoder_.samples_per_frame;
    program_.add(0, [&samples = samples_, count](const SignalMachine&) { samples.resize(count); });
    const Signal frames = add_flow(decoder_.input.input_for(DecoderRows(decoder_, frames_).input));
    const int window = window_frames(network_);
    for (int first = frames_.first; first < frames_.end; first += window)
      add_window(frames, RowSpan{first, first + window}.within(frames_));
    return std::move(program_);
  }

 private:
  // The flow uses the decoder's slots too.
  enum Slot { total, upsampled, rectified, state, odd, even, latent };

  Signal add_flow(RowSpan wanted) {
    RowSpan rows = wanted;
    for (const VitsCoupling& coupling : network_.flow) {
      for (const VitsCoupling::GatedLayer& layer : coupling.layers) rows = rows.widened(layer.signal.reach);
    }
    const Signal frames = program_.signal(latent, network_.latent_channels(), rows, utterance_.frames());
    program_.add(kNoiseValueCost * frames.filled_rows().size() * frames.channels, [frames, &utterance = utterance_](
                                                                                      const SignalMachine& machine) {
      machine.clear_margins(frames, frames.rows);
      machine.for_each_part(frames.filled_rows(), [&](RowSpan part) { draw_frames(machine, utterance, frames, part); });
    });
    for (const VitsCoupling& coupling : network_.flow) rows = add_coupling(coupling, frames, rows);
    return frames;
  }

  // Returns the rows that are still right afterwards.
  RowSpan add_coupling(const VitsCoupling& coupling, const Signal& frames, RowSpan rows) {
    const auto signal = [&](Slot slot) { return program_.signal(slot, coupling.input.outputs, rows, frames.length); };
    const Signal hidden = signal(state);
    const Signal gated = signal(odd);
    const Signal gate = signal(even);
    const Signal skips = signal(total);
    program_.add_filter(coupling.input, frames, rows, {.output = hidden});
    std::optional<Signal> earlier_skips;
    for (const VitsCoupling::GatedLayer& layer : coupling.layers) {
      rows = rows.widened(-layer.signal.reach);
      program_.add_filter(layer.signal, hidden, rows, {.output = gated});
      program_.add_filter(layer.gate, hidden, rows, {.output = gate});
      const RowSpan filled = rows.within(frames.filled_rows());
      program_.add(kGateValueCost * filled.size() * gated.channels, [=](const SignalMachine& machine) {
        machine.for_each_part(filled, [&](RowSpan part) { apply_gate(machine, gated, gate, part); });
      });
      if (layer.residual) program_.add_filter(*layer.residual, gated, rows, {.residual = hidden, .output = hidden});
      program_.add_filter(layer.skip, gated, rows, {.total = earlier_skips, .output = skips});
      earlier_skips = skips;
    }
    program_.add_filter(coupling.shift, skips, rows, {.residual = frames, .output = frames});
    return rows;
  }

  void add_window(const Signal& frames, RowSpan window) {
    const DecoderRows rows(decoder_, window);
    Signal signal = program_.signal(total, decoder_.input.outputs, rows.input, frames.length);
    program_.add_filter(decoder_.input, frames, rows.input, {.rectified = signal, .slope = kDecoderSlope});
    for (std::size_t index = 0; index < rows.stages.size(); ++index) {
      const float slope = index + 1 == rows.stages.size() ? kLastDecoderSlope : kDecoderSlope;
      signal = add_stage(decoder_.stages[index], signal, rows.stages[index], slope);
    }
    const int origin = frames_.first * decoder_.samples_per_frame;
    program_.add(kGateValueCost * rows.samples.size() * signal.channels,
                 [&decoder = decoder_, &samples = samples_, signal, origin, all = rows.samples](const auto& machine) {
                   machine.for_each_part(all, [&](RowSpan part) {
                     write_samples(machine, decoder, signal, part, &samples[part.first - origin]);
                   });
                 });
  }

  // Every filter reads its input after a leaky ReLU, which the filter before it has applied. So does the next stage.
  Signal add_stage(const VitsDecoder::Stage& stage, const Signal& input, DecoderRows::Stage rows, float last_slope) {
    const Filter& upsampler = stage.upsampler;
    const auto signal = [&](Slot slot) {
      return program_.signal(slot, upsampler.outputs, rows.upsampled, input.length * upsampler.phases);
    };
    program_.add_filter(upsampler, input, rows.upsampled,
                        {.output = signal(upsampled), .rectified = signal(rectified), .slope = kDecoderSlope});
    for (const VitsDecoder::ResidualBlock& block : stage.blocks) {
      Slot residual = upsampled;
      Slot source = rectified;
      RowSpan needed = rows.output.widened(reach_of(block));
      for (std::size_t index = 0; index + 1 < block.filters.size(); ++index) {
        const Slot target = source == odd ? even : odd;
        FilterOutputs outputs{.rectified = signal(target), .slope = kDecoderSlope};
        if ((index + 1) % block.filters_per_residual == 0) {
          outputs.residual = signal(std::exchange(residual, state));
          outputs.output = signal(state);
        }
        needed = needed.widened(-block.filters[index].reach);
        program_.add_filter(block.filters[index], signal(source), needed, outputs);
        source = target;
      }
      // A block's last filter adds to the total, and the last block's leaves the rectified mean there.
      FilterOutputs outputs{.residual = signal(residual), .slope = last_slope};
      outputs.gain = 1 / static_cast<float>(stage.blocks.size());
      if (&block != &stage.blocks.front()) outputs.total = signal(total);
      (&block == &stage.blocks.back() ? outputs.rectified : outputs.output) = signal(total);
      program_.add_filter(block.filters.back(), signal(source), rows.output, outputs);
    }
    return signal(total);
  }

  const Vits& network_;
  const VitsDecoder& decoder_;
  const VitsUtterance& utterance_;
  const RowSpan frames_;
  std::vector<float>& samples_;
  SignalProgram program_;
};

}  // namespace

int window_frames(const Vits& network) {
  return std::clamp(kWindowSamples / network.decoder.samples_per_frame, 1, kLongestWindowFrames);
}

int passage_frames(const Vits& network) { return kPassageWindows * window_frames(network); }

SignalProgram sound_program(const Vits& network, const VitsUtterance& utterance, RowSpan frames,
                            std::vector<float>& samples) {
  return SoundProgramBuilder(network, utterance, frames, samples).build();
}

SlotSizes slot_sizes_for(const Vits& network) {
  const int frames = passage_frames(network);
  VitsUtterance longest{.ids = Tokens(Vits::kLongestText), .frame_ends = {frames}};
  std::vector<float> samples;
  SlotSizes sizes = text_program(network, longest).slot_sizes();
  const SlotSizes of_sound = sound_program(network, longest, {0, frames}, samples).slot_sizes();
  for (int slot = 0; slot < kSignalSlots; ++slot)
    sizes[slot] = round_up(std::max(sizes[slot], of_sound[slot]), page_bytes());
  return sizes;
}

}  // namespace quire::models
