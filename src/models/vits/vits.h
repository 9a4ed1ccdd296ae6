#pragma once

#include <optional>
#include <vector>

#include "execution/onnx/piper_model.h"
#include "models/vits/filter.h"

// The parts of VITS (Kim, Kong and Son, 2021) that speaking needs, in the order in which they run.
namespace quire::models {

// A transformer over phonemes, which gives each a normal distribution of latent frames.
struct VitsTextEncoder {
  struct Layer {
    Filter queries;
    Filter keys;
    Filter values;
    Filter attention_output;
    // [2 x window + 1][head size]: what all heads add to a key and to a value, by its distance from the query.
    std::vector<float> relative_keys;
    std::vector<float> relative_values;
    accel::Norm attention_norm;
    Filter up;
    Filter down;
    accel::Norm feed_forward_norm;
  };

  int symbols = 0;
  int width = 0;
  int heads = 0;
  int window = 0;
  std::vector<float> embeddings;  // [symbols][width]
  std::vector<Layer> layers;
  Filter prior;  // the means, and then the logarithms of the deviations
};

// A flow that turns two numbers of noise for each phoneme into its duration.
struct VitsDurationPredictor {
  struct SeparableLayer {
    int taps;
    int dilation;
    std::vector<float> weights;  // [channels][taps]
    std::vector<float> bias;
    accel::Norm depthwise_norm;
    Filter pointwise;
    accel::Norm pointwise_norm;
  };
  struct Network {
    Filter input;
    std::vector<SeparableLayer> layers;
    Filter output;
  };

  Network condition;
  std::vector<Network> splines;  // each gives the knots of a spline for one of the two numbers, from the other
  float shift = 0;               // the logarithm of a duration is (first number - shift) x scale
  float scale = 1;
};

// One step of the flow from the prior to the decoder's input: half of the channels shift the other half. The filters at
// its ends take and give all the channels, so that the flips between the steps are in their weights.
struct VitsCoupling {
  struct GatedLayer {
    Filter signal;
    Filter gate;
    std::optional<Filter> residual;  // the last layer has none
    Filter skip;
  };

  Filter input;
  std::vector<GatedLayer> layers;
  Filter shift;
};

// HiFi-GAN's generator.
struct VitsDecoder {
  struct ResidualBlock {
    std::vector<Filter> filters;
    int filters_per_residual;
  };
  struct Stage {
    Filter upsampler;
    std::vector<ResidualBlock> blocks;  // side by side, and averaged
  };

  Filter input;
  std::vector<Stage> stages;
  int output_taps = 0;
  std::vector<float> output_weights;  // [channels][taps]
  int samples_per_frame = 1;
};

struct Vits {
  // The most phoneme ids in one utterance: some 20 s of speech.
  static constexpr int kLongestText = 768;

  VitsTextEncoder encoder;
  VitsDurationPredictor durations;
  std::vector<VitsCoupling> flow;
  VitsDecoder decoder;

  int latent_channels() const { return decoder.input.inputs; }
};

struct VitsSpec {
  execution::PiperSettings settings;
  Vits network;
  std::vector<FilterSpec> filters;
  Bytes table_bytes = 0;  // of the weights that the network holds itself
};

}  // namespace quire::models
