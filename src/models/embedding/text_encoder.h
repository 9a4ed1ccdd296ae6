#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "models/embedding/sentence_modules.h"
#include "models/layers/layer.h"

namespace quire::models {

// An encoder of BERT's kind, with all that makes one vector of a text. TextEncoderPass runs it.
struct TextEncoder {
  // Each norm comes after its part's sum with the residual stream, and replaces the stream.
  struct Layer {
    LinearId qkv_proj;
    LinearId o_proj;
    accel::Norm attention_norm;
    Mlp mlp;
    accel::Norm mlp_norm;
  };

  // A layer on the pooled vector.
  struct HeadLayer {
    LinearId linear;
    int outputs;
    bool with_tanh;
  };

  TransformerShape shape;
  int context;
  accel::Matrix embed_tokens;     // [vocabulary][width]
  accel::Matrix embed_positions;  // [positions][width]
  int token_types;
  std::vector<float> embed_types;  // [token_types][width]
  // RoBERTa's. Positions count from the one after this id, and a token with this id has it as its position too.
  std::optional<Token> padding;
  accel::Norm embedding_norm;
  std::vector<Layer> layers;
  std::vector<Pooling> poolings;
  std::vector<HeadLayer> head;

  int pooled_width() const { return static_cast<int>(poolings.size()) * shape.width; }
  int outputs() const { return head.empty() ? pooled_width() : head.back().outputs; }
};

// Before loading.
struct TextEncoderSpec {
  // A family's names for the two layers that a cross-encoder has on the first token's state.
  struct ClassifierNames {
    std::string hidden;
    std::string output;
  };

  TextEncoder encoder;
  LinearSpecs linears;
  ClassifierNames classifier;
  SentenceModules modules;

  bool is_cross_encoder() const { return modules.poolings.empty(); }
};

// One text, or a pair of them, with the special tokens around it.
struct EncoderInput {
  Tokens tokens;
  std::vector<std::int32_t> types;  // [token]; empty: all 0
  int first_pooled = 0;             // the tokens before this one are a prompt that pooling leaves out
};

}  // namespace quire::models
