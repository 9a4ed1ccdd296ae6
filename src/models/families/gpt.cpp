// GPT-2, and GPT-BigCode, which differs in how it stores its matrices and in sharing one KV head.

#include <fmt/format.h>

#include "base/error.h"
#include "models/families/family.h"

namespace quire::models {
namespace {

using execution::Field;

Shape read_gpt_shape(const execution::Config& config) {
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

// project(name, outputs, inputs) reads one of a layer's matrices with its bias.
template <typename Project>
Blueprint describe_gpt(const execution::Config& config, Checkpoint& checkpoint, const Shape& shape,
                       const Project& project) {
  check_heads(config, shape);
  const int width = shape.width;
  const float epsilon = read_positive(config, "layer_norm_epsilon", 1e-5);
  const accel::Activation activation = read_activation(config, "activation_function", "gelu_new");
  const float scale = config.flag("scale_attn_weights").value_or(true) ? usual_attention_scale(shape) : 1;

  Blueprint blueprint{.decoder = {.shape = shape, .context = read_size(config, Field::context, 1024)}};
  DecoderSpec& decoder = blueprint.decoder;
  read_vocabulary(blueprint, checkpoint, "wte.weight", "lm_head.weight", read_size(config, Field::vocabulary, 50257),
                  config.flag("tie_word_embeddings").value_or(true));
  decoder.positions = checkpoint.table("wpe.weight", decoder.context, width);
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string at = fmt::format("h.{}.", layer);
    LayerSpec& spec = decoder.layers.emplace_back();
    spec.qkv.norm = checkpoint.layer_norm(at + "ln_1", width, epsilon);
    spec.qkv.parts = {project(at + "attn.c_attn", width + 2 * shape.kv_heads * shape.head_size, width)};
    spec.attention_scale = scale;
    spec.attention_output = {.parts = {project(at + "attn.c_proj", width, width)}, .residual = true};
    spec.ffn_up.norm = checkpoint.layer_norm(at + "ln_2", width, epsilon);
    spec.ffn_up.parts = {project(at + "mlp.c_fc", shape.ffn_width, width)};
    spec.ffn_up.activation = activation;
    spec.ffn_down = {.parts = {project(at + "mlp.c_proj", width, shape.ffn_width)}, .residual = true};
  }
  decoder.final_norm = checkpoint.layer_norm("ln_f", width, epsilon);
  return blueprint;
}

// Gives the fused projection as Q, K and V. Output `row` of `part` is stored at source(part, row).
template <typename Source>
void split_qkv(accel::LinearSpec& qkv, const Shape& shape, const Source& source) {
  const accel::Projection fused = std::move(qkv.parts.front());
  qkv.parts.clear();
  for (int part = 0; part < 3; ++part) {
    const int outputs = (part == 0 ? shape.query_heads : shape.kv_heads) * shape.head_size;
    const auto read = [stored = fused.weight, source, part](int first, int count, float* out) {
      for (int row = 0, run = 1; row < count; row += run) {
        const int start = source(part, first + row);
        for (run = 1; row + run < count && source(part, first + row + run) == start + run;) ++run;
        stored.read(start, run, out + static_cast<std::ptrdiff_t>(row) * stored.columns);
      }
    };
    accel::Projection& projection = qkv.parts.emplace_back(accel::Projection{{outputs, shape.width, read}});
    for (int row = 0; row < outputs && !fused.bias.empty(); ++row) {
      projection.bias.push_back(fused.bias[source(part, row)]);
    }
  }
}

}  // namespace

Blueprint describe_gpt2(const execution::Config& config, Checkpoint& checkpoint) {
  refuse_flag(config, "multi_query");
  const Shape shape = read_gpt_shape(config);
  Blueprint blueprint = describe_gpt(config, checkpoint, shape, [&](const std::string& name, int outputs, int inputs) {
    return accel::Projection{checkpoint.transposed(name + ".weight", outputs, inputs),
                             checkpoint.vector(name + ".bias", outputs)};
  });
  const bool by_layer = config.flag("scale_attn_by_inverse_layer_idx").value_or(false);
  float number = 1;
  for (LayerSpec& layer : blueprint.decoder.layers) {
    split_qkv(layer.qkv, shape, [width = shape.width](int part, int row) { return part * width + row; });
    if (by_layer) layer.attention_scale /= number++;
  }
  return blueprint;
}

Blueprint describe_gpt_bigcode(const execution::Config& config, Checkpoint& checkpoint) {
  Shape shape = read_gpt_shape(config);
  // Where the config is silent the weights decide. Until they are read, the larger cache is planned for.
  const bool stored_as_one = checkpoint.rows_of("h.0.attn.c_attn.weight") == shape.width + 2 * shape.head_size;
  shape.kv_heads =
      read_size(config, Field::kv_heads, config.flag("multi_query").value_or(stored_as_one) ? 1 : shape.query_heads);
  if (shape.kv_heads != 1 && shape.kv_heads != shape.query_heads) {
    reject("{}: GPT-BigCode has one KV head or one for each query head, not {}", config.origin(), shape.kv_heads);
  }
  Blueprint blueprint = describe_gpt(config, checkpoint, shape, [&](const std::string& name, int outputs, int inputs) {
    return checkpoint.projection(name, outputs, inputs, /*biased=*/true);
  });
  for (LayerSpec& layer : blueprint.decoder.layers) {
    // With one KV head, K and V follow all of Q. Otherwise each head has its Q, K and V together.
    split_qkv(layer.qkv, shape, [shape, size = shape.head_size](int part, int row) {
      if (shape.kv_heads == 1) return part == 0 ? row : shape.width + (part - 1) * size + row;
      return (row / size * 3 + part) * size + row % size;
    });
  }
  return blueprint;
}

}  // namespace quire::models
