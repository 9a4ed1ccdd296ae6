#pragma once

#include <vector>

#include "models/layers/layer.h"

// Parakeet: a FastConformer encoder, read by a token-and-duration transducer.
namespace quire::models {

struct DepthwiseFilter {
  std::vector<float> weights;  // [tap][channel]
  std::vector<float> bias;     // [channel]
};

// Three convolutions of 3 x 3 over time and frequency, each of which halves both.
struct Subsampling {
  static constexpr int kFactor = 8;
  static constexpr int kKernel = 3;

  struct Separable {
    DepthwiseFilter depthwise;
    LinearId pointwise;
  };

  int mel_bins;
  int channels;
  accel::Activation activation;
  DepthwiseFilter first;  // all its channels take the one input
  Separable second;
  Separable third;
  LinearId linear;
};

struct ConformerLayer {
  Mlp first_mlp;  // the halving of both outputs is in the weights
  LinearId qkv_proj;
  std::vector<float> bias_u;  // [width]: added to the queries that meet the keys
  std::vector<float> bias_v;  // and to those that meet the distances
  LinearId o_proj;
  LinearId conv_in;           // the norm, then the values and their gates side by side
  DepthwiseFilter depthwise;  // with its batch norm folded in
  LinearId conv_out;
  Mlp second_mlp;
  accel::Norm norm_out;
};

struct Conformer {
  // A little over 30 s.
  static constexpr int kMostFrames = 384;

  TransformerShape shape;
  int conv_taps;
  accel::Activation activation;
  std::vector<ConformerLayer> layers;
};

struct Transducer {
  struct LstmLayer {
    LinearId from_input;
    LinearId from_hidden;
  };

  int width;
  int blank;
  int most_tokens_in_frame;
  std::vector<int> durations;  // in frames, for each score that follows those of the tokens
  accel::Matrix embed_tokens;
  LinearId encoder_proj;
  std::vector<LstmLayer> lstm;
  LinearId decoder_proj;
  LinearId head;

  int vocabulary() const { return embed_tokens.rows; }
};

struct Parakeet {
  Subsampling subsampling;
  Conformer conformer;
  Transducer transducer;
};

struct ParakeetSpec {
  Parakeet model;
  LinearSpecs linears;
  std::vector<accel::Matrix> relative_k_proj;  // [layer]
};

}  // namespace quire::models
