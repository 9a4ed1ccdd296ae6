// GPT-2, and GPT-BigCode, which differs in how it stores its matrices and in sharing one KV head.

#include <fmt/format.h>

#include "base/error.h"
#include "models/families/parts/family.h"
#include "models/weights/select_rows.h"

namespace quire::models {
namespace {

using execution::Field;

TransformerShape read_gpt_shape(const execution::Config& config) {
  refuse_flag(config, "add_cross_attention");
  const int width = read_size(config, Field::hidden_size, 768);
  const int heads = read_size(config, Field::query_heads, 12);
  // transformers takes the FFN's width from n_inner alone, whatever intermediate_size a config also carries.
  return {.layers = read_size(config, Field::layers, 12),
          .width = width,
          .query_heads = heads,
          .kv_heads = heads,
          .head_size = divided_head_size(config, width, heads),
          .ffn_width = read_size(config, Field::ffn_width, "n_inner", 4 * width)};
}

// How a variant stores a layer's matrices.
struct GptStorage {
  // Reads one matrix with its bias.
  std::function<accel::Projection(const std::string& name, int outputs, int inputs)> projection;
  // The row of the fused c_attn that holds output `row` of Q, K or V, which are parts 0, 1 and 2.
  std::function<int(int part, int row)> qkv_row;
};

std::vector<accel::Projection> split_qkv(const accel::Projection& fused, const TransformerShape& shape,
                                         const GptStorage& storage) {
  std::vector<accel::Projection> parts;
  for (int part = 0; part < 3; ++part) {
    const auto stored_row = std::bind_front(storage.qkv_row, part);
    const int outputs = (part == 0 ? shape.query_heads : shape.kv_heads) * shape.head_size;
    parts.push_back(select_outputs(fused, outputs, stored_row));
  }
  return parts;
}

LanguageModelSpec describe_gpt(const execution::Config& config, Checkpoint& checkpoint, const TransformerShape& shape,
                               const GptStorage& storage, bool scales_by_layer) {
  check_heads(config, shape);
  const int width = shape.width;
  const float epsilon = read_positive(config, "layer_norm_epsilon", 1e-5);
  const accel::Activation activation = read_activation(config, "activation_function", "gelu_new");
  const float scale = config.flag("scale_attn_weights").value_or(true) ? usual_attention_scale(shape) : 1;

  LanguageModelSpec model{.decoder = {.shape = shape, .context = read_size(config, Field::context, 1024)}};
  read_embeddings(model, checkpoint, "wte.weight", "lm_head.weight", read_size(config, Field::vocabulary, 50257),
                  config.flag("tie_word_embeddings").value_or(true));
  model.decoder.embed_positions = checkpoint.table("wpe.weight", model.decoder.context, width);
  LinearSpecs& linears = model.linears;
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string at = fmt::format("h.{}.", layer);
    const int qkv_width = width + 2 * shape.kv_heads * shape.head_size;
    SelfAttention attention{.scale = scales_by_layer ? scale / static_cast<float>(layer + 1) : scale,
                            .cache_layer = layer};
    const accel::Norm ln_1 = checkpoint.layer_norm(at + "ln_1", width, epsilon);
    const accel::Projection c_attn = storage.projection(at + "attn.c_attn", qkv_width, width);
    attention.qkv_proj = linears.add({.norm = ln_1, .parts = split_qkv(c_attn, shape, storage)});
    attention.o_proj = linears.add({.parts = {storage.projection(at + "attn.c_proj", width, width)}, .residual = true});
    Mlp mlp{};
    const accel::Norm ln_2 = checkpoint.layer_norm(at + "ln_2", width, epsilon);
    const accel::Projection c_fc = storage.projection(at + "mlp.c_fc", shape.ffn_width, width);
    mlp.ffn_up = linears.add({.norm = ln_2, .parts = {c_fc}, .activation = activation});
    mlp.ffn_down =
        linears.add({.parts = {storage.projection(at + "mlp.c_proj", width, shape.ffn_width)}, .residual = true});
    model.decoder.layers.push_back({.mixer = std::move(attention), .feed_forward = mlp});
  }
  model.decoder.final_norm = checkpoint.layer_norm("ln_f", width, epsilon);
  return model;
}

}  // namespace

Blueprint describe_gpt2(const execution::Config& config, Checkpoint& checkpoint) {
  refuse_flag(config, "multi_query");
  const TransformerShape shape = read_gpt_shape(config);
  // Its Conv1D layers store a matrix as [inputs][outputs].
  const auto projection = [&](const std::string& name, int outputs, int inputs) {
    return accel::Projection{.weight = checkpoint.transposed(name + ".weight", outputs, inputs),
                             .bias = checkpoint.vector(name + ".bias", outputs)};
  };
  const auto qkv_row = [width = shape.width](int part, int row) { return part * width + row; };
  return describe_gpt(config, checkpoint, shape, {.projection = projection, .qkv_row = qkv_row},
                      config.flag("scale_attn_by_inverse_layer_idx").value_or(false));
}

Blueprint describe_gpt_bigcode(const execution::Config& config, Checkpoint& checkpoint) {
  TransformerShape shape = read_gpt_shape(config);
  // Where the config is silent the weights decide. Until they are read, the larger cache is planned for.
  const std::vector<std::int64_t> stored = checkpoint.shape_of("h.0.attn.c_attn.weight");
  const bool stored_as_one = !stored.empty() && stored.front() == shape.width + 2 * shape.head_size;
  shape.kv_heads =
      read_size(config, Field::kv_heads, config.flag("multi_query").value_or(stored_as_one) ? 1 : shape.query_heads);
  if (shape.kv_heads != 1 && shape.kv_heads != shape.query_heads) {
    reject("{}: GPT-BigCode has one KV head or one for each query head, not {}", config.origin(), shape.kv_heads);
  }
  const auto projection = [&](const std::string& name, int outputs, int inputs) {
    return checkpoint.projection(name, outputs, inputs, /*biased=*/true);
  };
  // With one KV head, K and V follow all of Q. Otherwise each head has its Q, K and V together.
  const auto qkv_row = [shape, size = shape.head_size](int part, int row) {
    if (shape.kv_heads == 1) return part == 0 ? row : shape.width + (part - 1) * size + row;
    return (row / size * 3 + part) * size + row % size;
  };
  return describe_gpt(config, checkpoint, shape, {.projection = projection, .qkv_row = qkv_row},
                      /*scales_by_layer=*/false);
}

}  // namespace quire::models
