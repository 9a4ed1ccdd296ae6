#include "models/families/parts/expert_weights.h"

#include <fmt/format.h>

#include "base/error.h"
#include "models/weights/select_rows.h"

namespace quire::models {
namespace {

// In all layers together. The largest published models have under a quarter of this.
constexpr int kMostExperts = 1 << 17;

int read_first_count(const execution::Config& config, std::initializer_list<const char*> keys, int fallback) {
  for (const char* key : keys) {
    if (config.has(key)) return read_count(config, key, fallback);
  }
  return fallback;
}

accel::Projection read_stack(Checkpoint& checkpoint, const std::string& name, int count, int rows, int columns) {
  // transformers gives stacked tensors no suffix.
  const std::string weight = checkpoint.stores(name + ".weight") ? name + ".weight" : name;
  accel::Projection stack{.weight = checkpoint.stack(weight, count, rows, columns)};
  if (checkpoint.stores(name + ".bias")) stack.bias = checkpoint.values(name + ".bias", {count, rows});
  return stack;
}

}  // namespace

ExpertsShape read_experts_shape(const DecoderBuilder& builder, ExpertsShape defaults) {
  const execution::Config& config = builder.config;
  const ExpertsShape shape{
      .experts = read_first_count(config, {"num_experts", "num_local_experts"}, defaults.experts),
      .chosen = read_first_count(config, {"num_experts_per_tok", "top_k_experts"}, defaults.chosen),
      .width = read_size(config, execution::Field::ffn_width, "moe_intermediate_size", defaults.width)};
  if (shape.chosen > shape.experts)
    reject("{}: a token cannot take {} of {} experts", config.origin(), shape.chosen, shape.experts);
  if (shape.experts * builder.shape().layers > kMostExperts)
    reject("{}: more than {} experts in all are not supported", config.origin(), kMostExperts);
  return shape;
}

ExpertReader stored_experts(DecoderBuilder& builder, const std::string& prefix, const ExpertsShape& shape,
                            const MlpNames& names) {
  Checkpoint& checkpoint = builder.checkpoint;
  const std::string at = builder.in_layer(prefix);
  const int width = builder.shape().width;
  const int inner = shape.width;
  if (checkpoint.stores(fmt::format("{}0.{}.weight", at, names.gate))) {
    return [&checkpoint, at, names, width, inner](int expert) {
      const auto read = [&](const std::string& name, int outputs, int inputs) {
        return checkpoint.projection(fmt::format("{}{}.{}", at, expert, name), outputs, inputs, /*biased=*/false);
      };
      return ExpertWeights{read(names.gate, inner, width), read(names.up, inner, width),
                           read(names.down, width, inner)};
    };
  }
  const bool is_fused = !checkpoint.stores(at + "gate_proj.weight");
  const int rows = is_fused ? 2 * inner : inner;
  const accel::Projection gates =
      read_stack(checkpoint, at + (is_fused ? "gate_up_proj" : "gate_proj"), shape.experts, rows, width);
  const accel::Projection ups = is_fused ? gates : read_stack(checkpoint, at + "up_proj", shape.experts, rows, width);
  const accel::Projection downs = read_stack(checkpoint, at + "down_proj", shape.experts, width, inner);
  return [=](int expert) {
    return ExpertWeights{.gate = slice_outputs(gates, expert * rows, inner),
                         .up = slice_outputs(ups, (expert + 1) * rows - inner, inner),
                         .down = slice_outputs(downs, expert * width, width)};
  };
}

MixtureOfExperts add_experts(DecoderBuilder& builder, const ExpertsShape& shape, accel::LinearSpec router,
                             accel::Norm norm, const ExpertReader& read, accel::Activation activation) {
  LinearSpecs& linears = builder.model.linears;
  router.keeps_floats = true;
  MixtureOfExperts mixture{.router = linears.add(std::move(router)),
                           .routing = {.chosen = shape.chosen},
                           .norm = std::move(norm),
                           .expert_width = shape.width};
  for (int expert = 0; expert < shape.experts; ++expert) {
    const ExpertWeights weights = read(expert);
    Mlp& mlp = mixture.experts.emplace_back();
    mlp.ffn_up = linears.add({.parts = {weights.gate, weights.up}, .activation = activation, .gated = true});
    mlp.ffn_down = linears.add({.parts = {weights.down}});
  }
  return mixture;
}

}  // namespace quire::models
