#include "execution/gguf/gguf_model.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace quire::execution {
namespace {

using GgufNames = std::map<std::string_view, std::string_view>;

// How transformers names the tensors of some families, by their GGUF names less ".weight" or ".bias".
struct GgufNaming {
  std::string_view layer_prefix;
  GgufNames in_layer;
  GgufNames outside;
};

const GgufNaming* naming_of(const std::string& model_type) {
  static const GgufNaming kLlama{.layer_prefix = "layers.",
                                 .in_layer = {{"attn_norm", "input_layernorm"},
                                              {"attn_q", "self_attn.q_proj"},
                                              {"attn_k", "self_attn.k_proj"},
                                              {"attn_v", "self_attn.v_proj"},
                                              {"attn_output", "self_attn.o_proj"},
                                              {"attn_q_norm", "self_attn.q_norm"},
                                              {"attn_k_norm", "self_attn.k_norm"},
                                              {"ffn_norm", "post_attention_layernorm"},
                                              {"ffn_gate", "mlp.gate_proj"},
                                              {"ffn_up", "mlp.up_proj"},
                                              {"ffn_down", "mlp.down_proj"}},
                                 .outside = {{"token_embd", "embed_tokens"},
                                             {"output_norm", "norm"},
                                             {"output", "lm_head"},
                                             {"rope_freqs", "rope_freqs"}}};
  static const GgufNaming kGpt{
      .layer_prefix = "h.",
      .in_layer = {{"attn_norm", "ln_1"},
                   {"attn_qkv", "attn.c_attn"},
                   {"attn_output", "attn.c_proj"},
                   {"ffn_norm", "ln_2"},
                   {"ffn_up", "mlp.c_fc"},
                   {"ffn_down", "mlp.c_proj"}},
      .outside = {{"token_embd", "wte"}, {"position_embd", "wpe"}, {"output_norm", "ln_f"}, {"output", "lm_head"}}};
  if (model_type == "llama" || model_type == "qwen2" || model_type == "qwen3") return &kLlama;
  return model_type == "gpt2" || model_type == "gpt_bigcode" ? &kGpt : nullptr;
}

std::optional<std::string> transformers_name(std::string_view name, const GgufNaming& naming) {
  constexpr std::string_view kLayer = "blk.";
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = name.substr(dot);
  std::string_view stem = name.substr(0, dot);
  std::string prefix;
  if (stem.starts_with(kLayer)) {
    const std::size_t after_number = stem.find_first_not_of("0123456789", kLayer.size());
    if (after_number == std::string_view::npos || stem[after_number] != '.') return std::nullopt;
    prefix = fmt::format("{}{}.", naming.layer_prefix, stem.substr(kLayer.size(), after_number - kLayer.size()));
    stem.remove_prefix(after_number + 1);
  }
  const GgufNames& names = prefix.empty() ? naming.outside : naming.in_layer;
  const auto found = names.find(stem);
  const bool is_bias = suffix == ".bias" && (!prefix.empty() || stem == "output_norm");
  if (found == names.end() || !(suffix == ".weight" || is_bias)) return std::nullopt;
  return fmt::format("{}{}{}", prefix, found->second, suffix);
}

class GgufConfigWriter {
 public:
  explicit GgufConfigWriter(std::span<const GgufHeader> parts) : parts_(parts), header_(parts.front()) {
    const std::optional<std::string> named = header_.text("general.architecture");
    if (!named) reject("{} names no architecture, so it is not a model", header_.origin());
    architecture_ = *named;
    const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
    if (!std::ranges::all_of(architecture_, is_plain))
      reject("{} is damaged: its architecture is {:.60?}", header_.origin(), architecture_);
    if (const std::string type = header_.text("general.type").value_or("model"); type != "model") {
      reject("{} is not a model: its type is {:.60?}", header_.origin(), type);
    }
  }

  nlohmann::json write() {
    json_["model_type"] = architecture_;
    write_shape();
    if (architecture_ == "gpt2" || architecture_ == "starcoder") {
      write_gpt();
    } else {
      write_rotary();
      json_["attention_bias"] = tensor("blk.0.attn_q.bias") != nullptr;
      json_["mlp_bias"] = tensor("blk.0.ffn_up.bias") != nullptr;
      copy_number("attention.layer_norm_rms_epsilon", "rms_norm_eps");
    }
    // Mixtral is stored under Llama's name.
    if (architecture_ == "llama" && header_.integer(key("expert_count")) > 0) json_["model_type"] = "mixtral";
    if (const auto causal = header_.flag(key("attention.causal"))) json_["is_causal"] = *causal;
    json_["tie_word_embeddings"] = tensor("output.weight") == nullptr;
    return json_;
  }

 private:
  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }

  const TensorInfo* tensor(const std::string& name) const {
    for (const GgufHeader& part : parts_) {
      if (const auto found = part.tensors().find(name); found != part.tensors().end()) return &found->second;
    }
    return nullptr;
  }

  void copy_count(std::string_view from, const char* to, bool required = false) {
    const std::optional<std::int64_t> count = header_.integer(key(from));
    if (!count && required) reject("{} has no {}", header_.origin(), key(from));
    if (count && *count < 0) reject("{}: {} is {}", header_.origin(), key(from), *count);
    if (count) json_[to] = static_cast<std::uint64_t>(*count);
  }

  void copy_number(std::string_view from, const char* to) {
    if (const std::optional<double> number = header_.number(key(from))) json_[to] = *number;
  }

  // Another architecture is still estimated if it can be, and is refused by its name.
  void write_shape() {
    const bool runs = architecture_ == "starcoder" || naming_of(architecture_) != nullptr;
    try {
      copy_count("block_count", "num_hidden_layers", runs);
      copy_count("embedding_length", "hidden_size", runs);
      copy_count("context_length", "max_position_embeddings", runs);
      copy_count("feed_forward_length", "intermediate_size", runs);
      copy_count("attention.head_count", "num_attention_heads", runs);
      copy_count("attention.head_count_kv", "num_key_value_heads");
      copy_count("attention.key_length", "head_dim");
      if (header_.integer(key("attention.sliding_window")) > 0)
        copy_count("attention.sliding_window", "sliding_window");
    } catch (const Error&) {
      if (runs) throw;
      json_ = {{"model_type", architecture_}};
    }
    if (const TensorInfo* table = tensor("token_embd.weight"))
      json_["vocab_size"] = static_cast<std::uint64_t>(table->shape.front());
  }

  // With a KV head for each query head, StarCoder is stored as GPT-2 is.
  void write_gpt() {
    const bool multi_query = architecture_ == "starcoder" && header_.integer(key("attention.head_count_kv")) == 1;
    json_["model_type"] = multi_query ? "gpt_bigcode" : "gpt2";
    json_["multi_query"] = multi_query;
    copy_count("feed_forward_length", "n_inner");
    copy_number("attention.layer_norm_epsilon", "layer_norm_epsilon");
  }

  void write_rotary() {
    copy_number("rope.freq_base", "rope_theta");
    const double heads = json_.value("num_attention_heads", 0.0);
    const double head_size = json_.value("head_dim", heads > 0 ? json_.value("hidden_size", 0.0) / heads : 0);
    const std::optional<double> turned = header_.number(key("rope.dimension_count"));
    if (turned && head_size > 0) json_["partial_rotary_factor"] = *turned / head_size;

    const double older_factor = header_.number(key("rope.scale_linear")).value_or(0);
    const double factor = header_.number(key("rope.scaling.factor")).value_or(older_factor);
    const std::string type = header_.text(key("rope.scaling.type")).value_or("linear");
    if (type == "none" || (type == "linear" && factor == 0)) return;
    json_["rope_scaling"] = {{"rope_type", type}, {"factor", factor}};
  }

  std::span<const GgufHeader> parts_;
  const GgufHeader& header_;
  std::string architecture_;
  nlohmann::json json_;
};

}  // namespace

void check_gguf_parts(std::span<const GgufHeader> parts) {
  std::int64_t tensors = 0;
  for (std::int64_t number = 0; number < std::ssize(parts); ++number) {
    const GgufHeader& part = parts[number];
    const std::int64_t claimed = part.integer("split.no").value_or(0);
    const std::int64_t count = std::max<std::int64_t>(1, part.integer("split.count").value_or(1));
    if (claimed != number || count != std::ssize(parts)) {
      reject("{} is part {} of {}, so its name must end in -{:05}-of-{:05}.gguf, with the other parts beside it",
             part.origin(), claimed + 1, count, claimed + 1, count);
    }
    tensors += std::ssize(part.tensors());
  }
  const std::int64_t promised = parts.front().integer("split.tensors.count").value_or(tensors);
  if (promised != tensors)
    reject("{} belongs to a set of {} tensors, and these parts hold {}", parts.front().origin(), promised, tensors);
}

Config config_of_gguf(std::span<const GgufHeader> parts) {
  return {GgufConfigWriter(parts).write(), parts.front().origin()};
}

TensorInfos tensors_of_gguf(const GgufHeader& part, const Config& config) {
  const std::string model_type = config.text("model_type").value_or("");
  const GgufNaming* naming = naming_of(model_type);
  if (naming == nullptr) return part.tensors();
  const std::uint64_t heads = std::max<std::uint64_t>(1, config.find(Field::query_heads).value_or(1));
  const std::uint64_t head_size =
      config.find(Field::head_size).value_or(config.find(Field::hidden_size).value_or(0) / heads);
  TensorInfos tensors;
  for (const auto& [stored_name, stored] : part.tensors()) {
    const std::optional<std::string> name = transformers_name(stored_name, *naming);
    if (!name) reject("{} holds {:?}, which has no place in a {} model", part.origin(), stored_name, model_type);
    TensorInfo& info = tensors[*name];
    info = stored;
    info.transposed = model_type == "gpt2" && name->starts_with(naming->layer_prefix) && info.shape.size() == 2;
    // The converter orders Llama's Q and K for a rotary embedding that turns neighbours together.
    const bool is_turned = name->find(".q_proj.") != std::string::npos || name->find(".k_proj.") != std::string::npos;
    if (model_type == "llama" && is_turned) info.interleaved_head_size = static_cast<int>(head_size);
  }
  return tensors;
}

}  // namespace quire::execution
