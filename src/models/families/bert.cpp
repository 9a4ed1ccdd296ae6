// BERT, and RoBERTa and XLM-RoBERTa, which differ from it in their positions and in the names of their classifier.

#include <fmt/format.h>

#include "base/error.h"
#include "models/families/parts/family.h"

namespace quire::models {
namespace {

using execution::Field;

class BertReader {
 public:
  BertReader(const execution::Config& config, Checkpoint& checkpoint)
      : config_(config), checkpoint_(checkpoint), epsilon_(read_positive(config, "layer_norm_eps", 1e-12)) {}

  TextEncoderSpec read(int usual_vocabulary, std::optional<Token> padding) && {
    refuse_flag(config_, "is_decoder");
    refuse_flag(config_, "add_cross_attention");
    if (const auto kind = config_.text("position_embedding_type"); kind && *kind != "absolute")
      reject("{}: position_embedding_type \"{:.60}\" is not supported", config_.origin(), *kind);
    read_shape();
    read_tables(usual_vocabulary, padding);
    const accel::Activation activation = read_activation(config_, "hidden_act", "gelu");
    for (int layer = 0; layer < spec_.encoder.shape.layers; ++layer)
      read_layer(fmt::format("encoder.layer.{}.", layer), activation);
    return std::move(spec_);
  }

 private:
  int width() const { return spec_.encoder.shape.width; }

  void read_shape() {
    const int width = read_size(config_, Field::hidden_size, 768);
    const int heads = read_size(config_, Field::query_heads, 12);
    spec_.encoder.shape = {.layers = read_size(config_, Field::layers, 12),
                           .width = width,
                           .query_heads = heads,
                           .kv_heads = heads,
                           .head_size = divided_head_size(config_, width, heads),
                           .ffn_width = read_size(config_, Field::ffn_width, 3072)};
    if (spec_.encoder.shape.head_size > accel::kMaxPackedHeadSize) {
      reject("{}: the head size is {}, and in an encoder at most {} is supported", config_.origin(),
             spec_.encoder.shape.head_size, accel::kMaxPackedHeadSize);
    }
  }

  void read_tables(int usual_vocabulary, std::optional<Token> padding) {
    TextEncoder& encoder = spec_.encoder;
    const int positions = read_size(config_, Field::context, 512);
    encoder.padding = padding;
    encoder.context = positions - (padding ? *padding + 1 : 0);
    if (encoder.context < 1)
      reject("{}: max_position_embeddings leaves no position after pad_token_id", config_.origin());
    encoder.embed_tokens = checkpoint_.table("embeddings.word_embeddings.weight",
                                             read_size(config_, Field::vocabulary, usual_vocabulary), width());
    encoder.embed_positions = checkpoint_.table("embeddings.position_embeddings.weight", positions, width());
    encoder.token_types = read_count(config_, "type_vocab_size", 2);
    encoder.embed_types = checkpoint_.values("embeddings.token_type_embeddings.weight", {encoder.token_types, width()});
    encoder.embedding_norm = norm("embeddings.LayerNorm");
  }

  // The first checkpoints kept TensorFlow's names.
  accel::Norm norm(const std::string& name) {
    if (!checkpoint_.stores(name + ".gamma")) return checkpoint_.layer_norm(name, width(), epsilon_);
    return {.gain = checkpoint_.vector(name + ".gamma", width()),
            .bias = checkpoint_.vector(name + ".beta", width()),
            .epsilon = epsilon_};
  }

  // `at` is the prefix of the layer's tensors.
  void read_layer(const std::string& at, accel::Activation activation) {
    const int ffn_width = spec_.encoder.shape.ffn_width;
    const auto projection = [&](const char* name, int outputs, int inputs) {
      return checkpoint_.projection(at + name, outputs, inputs, /*biased=*/true);
    };
    accel::LinearSpec qkv;
    for (const char* name : {"attention.self.query", "attention.self.key", "attention.self.value"})
      qkv.parts.push_back(projection(name, width(), width()));
    const accel::Projection output = projection("attention.output.dense", width(), width());
    const accel::Projection up = projection("intermediate.dense", ffn_width, width());
    const accel::Projection down = projection("output.dense", width(), ffn_width);

    TextEncoder::Layer layer{.attention_norm = norm(at + "attention.output.LayerNorm"),
                             .mlp_norm = norm(at + "output.LayerNorm")};
    layer.qkv_proj = spec_.linears.add(std::move(qkv));
    layer.o_proj = spec_.linears.add({.parts = {output}, .residual = true});
    layer.mlp.ffn_up = spec_.linears.add({.parts = {up}, .activation = activation});
    layer.mlp.ffn_down = spec_.linears.add({.parts = {down}, .residual = true});
    spec_.encoder.layers.push_back(std::move(layer));
  }

  const execution::Config& config_;
  Checkpoint& checkpoint_;
  const float epsilon_;
  TextEncoderSpec spec_{};
};

TextEncoderSpec read_roberta(const execution::Config& config, Checkpoint& checkpoint, int usual_vocabulary) {
  constexpr std::int64_t kLargestPadding = 1 << 24;
  const std::int64_t padding = config.integer("pad_token_id").value_or(1);
  if (padding < 0 || padding > kLargestPadding)
    reject("{}: pad_token_id must be from 0 to {}, not {}", config.origin(), kLargestPadding, padding);
  TextEncoderSpec spec = BertReader(config, checkpoint).read(usual_vocabulary, static_cast<Token>(padding));
  spec.classifier = {.hidden = "classifier.dense", .output = "classifier.out_proj"};
  return spec;
}

}  // namespace

Blueprint describe_bert(const execution::Config& config, Checkpoint& checkpoint) {
  TextEncoderSpec spec = BertReader(config, checkpoint).read(30522, std::nullopt);
  spec.classifier = {.hidden = "pooler.dense", .output = "classifier"};
  return spec;
}

Blueprint describe_roberta(const execution::Config& config, Checkpoint& checkpoint) {
  return read_roberta(config, checkpoint, 50265);
}

Blueprint describe_xlm_roberta(const execution::Config& config, Checkpoint& checkpoint) {
  return read_roberta(config, checkpoint, 30522);
}

}  // namespace quire::models
