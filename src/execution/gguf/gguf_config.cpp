#include "execution/gguf/gguf_config.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace quire::execution {

GgufConfigWriter::GgufConfigWriter(std::span<const GgufHeader> parts) : parts_(parts), header_(parts.front()) {
  const std::optional<std::string> named = header_.text("general.architecture");
  if (!named) reject("{} names no architecture, so it is not a model", origin());
  architecture_ = *named;
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (!std::ranges::all_of(architecture_, is_plain))
    reject("{} is damaged: its architecture is {:.60?}", origin(), architecture_);
  if (header_.has("prism.hadamard.version"))
    reject("{} has weights that were rotated for Hadamard-folded inference, which is not supported", origin());
  if (const std::string type = header_.text("general.type").value_or("model"); type != "model") {
    reject("{} is not a model: its type is {:.60?}", origin(), type);
  }
}

std::string GgufConfigWriter::key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }

const TensorInfo* GgufConfigWriter::tensor(const std::string& name) const {
  for (const GgufHeader& part : parts_) {
    if (const auto found = part.tensors().find(name); found != part.tensors().end()) return &found->second;
  }
  return nullptr;
}

int GgufConfigWriter::layers() const {
  constexpr std::uint64_t kMostLayers = 1024;
  const auto count = json.value("num_hidden_layers", std::uint64_t{0});
  if (count < 1 || count > kMostLayers)
    reject("{}: block_count must be from 1 to {}, not {}", origin(), kMostLayers, count);
  return static_cast<int>(count);
}

std::vector<std::uint64_t> GgufConfigWriter::per_layer(std::string_view name) const {
  constexpr double kMostCount = 1e15;
  std::vector<double> values;
  if (is_list(name)) {
    values = header_.numbers(key(name));
    // A list may go on for the layers that predict further tokens.
    if (std::ssize(values) < layers()) reject("{}: {} must have a value for each layer", origin(), key(name));
    values.resize(layers());
  } else if (const std::optional<std::int64_t> value = integer(name)) {
    values.assign(layers(), static_cast<double>(*value));
  }
  for (const double value : values) {
    if (!(value >= 0 && value < kMostCount)) reject("{}: {} is {}", origin(), key(name), value);
  }
  return {values.begin(), values.end()};
}

void GgufConfigWriter::copy_count(std::string_view from, const char* to, bool required) {
  const std::optional<std::int64_t> count = integer(from);
  if (!count && required) reject("{} has no {}", origin(), key(from));
  if (count && *count < 0) reject("{}: {} is {}", origin(), key(from), *count);
  if (count) json[to] = static_cast<std::uint64_t>(*count);
}

void GgufConfigWriter::copy_number(std::string_view from, const char* to) {
  if (const std::optional<double> value = number(from)) json[to] = *value;
}

// Another architecture is still estimated if it can be, and is refused by its name.
void GgufConfigWriter::write_shape(bool runs) {
  // Where a size differs between layers, the config has that of the first layer with any.
  const auto copy_first_count = [&](std::string_view from, const char* to, bool required) {
    if (!runs || !is_list(from)) return copy_count(from, to, required);
    const std::vector<std::uint64_t> counts = per_layer(from);
    const auto first = std::ranges::find_if(counts, [](std::uint64_t count) { return count > 0; });
    if (first != counts.end()) json[to] = *first;
  };
  try {
    copy_count("block_count", "num_hidden_layers", runs);
    copy_count("nextn_predict_layers", "mtp_num_hidden_layers");
    const auto blocks = json.value("num_hidden_layers", std::uint64_t{0});
    if (const auto further = json.value("mtp_num_hidden_layers", std::uint64_t{0}); further < blocks)
      json["num_hidden_layers"] = blocks - further;
    copy_count("embedding_length", "hidden_size", runs);
    copy_count("context_length", "max_position_embeddings", runs);
    copy_first_count("feed_forward_length", "intermediate_size", runs && integer("expert_count").value_or(0) == 0);
    copy_count("attention.head_count", "num_attention_heads", runs);
    json["num_key_value_heads"] = json.value("num_attention_heads", nlohmann::json());
    copy_first_count("attention.head_count_kv", "num_key_value_heads", false);
    copy_count("attention.key_length", "head_dim");
    if (integer("attention.sliding_window") > 0) copy_count("attention.sliding_window", "sliding_window");
  } catch (const Error&) {
    if (runs) throw;
    json = {{"model_type", architecture_}};
  }
  if (const TensorInfo* table = tensor("token_embd.weight"))
    json["vocab_size"] = static_cast<std::uint64_t>(table->shape.front());
}

void GgufConfigWriter::write_rotary() {
  copy_number("attention.layer_norm_rms_epsilon", "rms_norm_eps");
  json["attention_bias"] = tensor("blk.0.attn_q.bias") != nullptr || tensor("blk.0.attn_output.bias") != nullptr;
  json["mlp_bias"] = tensor("blk.0.ffn_up.bias") != nullptr;
  if (integer("expert_count") > 0) {
    copy_count("expert_count", "num_experts");
    copy_count("expert_used_count", "num_experts_per_tok");
    copy_count("expert_feed_forward_length", "moe_intermediate_size");
  }

  copy_number("rope.freq_base", "rope_theta");
  const double heads = json.value("num_attention_heads", 0.0);
  const double head_size = json.value("head_dim", heads > 0 ? std::floor(json.value("hidden_size", 0.0) / heads) : 0);
  if (head_size > 0) json["head_dim"] = static_cast<std::uint64_t>(head_size);
  const std::optional<double> turned = number("rope.dimension_count");
  // The quarter keeps the product with the head's size from being rounded down too far.
  if (turned && head_size > 0) json["partial_rotary_factor"] = *turned == head_size ? 1 : (*turned + 0.25) / head_size;
  write_rope_scaling();
}

void GgufConfigWriter::write_rope_scaling() {
  const double factor = number("rope.scaling.factor").value_or(number("rope.scale_linear").value_or(0));
  const std::string type = header_.text(key("rope.scaling.type")).value_or("linear");
  nlohmann::json& scaling = json["rope_scaling"];
  scaling = {{"rope_type", type}, {"factor", factor}};
  if (tensor("rope_factors_long.weight") != nullptr) {
    scaling = {{"rope_type", "longrope"}};
  } else if (type == "none" || (type == "linear" && factor == 0)) {
    scaling = {{"rope_type", "default"}};
  }
  if (const std::optional<double> amplitude = number("rope.scaling.attn_factor"))
    scaling["attention_factor"] = *amplitude * (type == "yarn" && factor > 1 ? 1 + 0.1 * std::log(factor) : 1);
  // Converters fill this from two fields. The one that transformers ignores is a correction, and so is below 1.
  if (const double amplitude = number("rope.scaling.yarn_attn_factor").value_or(0); amplitude >= 1)
    scaling["attention_factor"] = amplitude;
  for (const auto& [from, to] : {std::pair("yarn_beta_fast", "beta_fast"),
                                 {"yarn_beta_slow", "beta_slow"},
                                 {"yarn_log_multiplier", "mscale_all_dim"}}) {
    if (const std::optional<double> value = number(fmt::format("rope.scaling.{}", from))) scaling[to] = *value;
  }
  if (scaling.contains("mscale_all_dim")) scaling["mscale"] = 1;
  if (const auto original = integer("rope.scaling.original_context_length"))
    scaling["original_max_position_embeddings"] = *original;
  if (const std::optional<bool> truncates = flag("rope.scaling.yarn_truncate")) scaling["truncate"] = *truncates;
}

}  // namespace quire::execution
