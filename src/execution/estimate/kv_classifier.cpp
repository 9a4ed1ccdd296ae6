// Reads a KvGeometry from a config. The rules for single families follow their configuration classes in transformers.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "execution/estimate/kv_geometry.h"
#include "execution/language_config.h"

namespace quire::execution {
namespace {

constexpr std::uint64_t kMaxLayers = 4096;
constexpr std::uint64_t kMaxDimension = std::uint64_t{1} << 32;

enum class Attention { full, windowed, none };
using LayerPlan = std::vector<Attention>;

std::string family_of(const Config& config) { return config.text("model_type").value_or(""); }

std::uint64_t usable(std::optional<std::uint64_t> value, Field field) {
  if (!value) reject("{}", describe_missing(field));
  if (*value == 0 || *value > (field == Field::layers ? kMaxLayers : kMaxDimension)) {
    reject("{}: it is {}", describe_missing(field), *value);
  }
  return *value;
}

std::uint64_t required(const Config& config, Field field) { return usable(config.find(field), field); }

std::uint64_t head_size_of(const Config& config, std::uint64_t heads) {
  const auto given = config.find(Field::head_size);
  return usable(given ? *given : required(config, Field::hidden_size) / heads, Field::head_size);
}

std::uint64_t kv_heads_of(const Config& config, std::uint64_t query_heads) {
  // transformers writes num_kv_heads into Falcon-7B's file, and then ignores it.
  if (family_of(config) == "falcon" && config.flag("multi_query").value_or(true) &&
      !config.flag("new_decoder_architecture").value_or(false)) {
    return 1;
  }
  return usable(config.find(Field::kv_heads).value_or(query_heads), Field::kv_heads);
}

KvGeometry encoder_decoder_geometry(const Config& config) {
  std::optional<std::uint64_t> layers = config.count("decoder_layers");
  if (!layers) layers = config.count("num_decoder_layers");
  if (!layers && (config.has("encoder_layers") || family_of(config) == "whisper")) reject("no decoder_layers");
  if (!layers) layers = config.find(Field::layers);
  const auto decoder_heads = config.count("decoder_attention_heads");
  const std::uint64_t heads =
      usable(decoder_heads ? decoder_heads : config.find(Field::query_heads), Field::query_heads);
  const LayerGroup decoder{usable(layers, Field::layers), heads, head_size_of(config, heads)};
  return {KvKind::encoder_decoder, {decoder}, config.count("max_source_positions")};
}

KvGeometry latent_geometry(const Config& config, std::uint64_t rank) {
  const std::uint64_t rotary = std::min(config.count("qk_rope_head_dim").value_or(0), kMaxDimension + 1);
  const std::uint64_t width = usable(usable(rank, Field::head_size) + rotary, Field::head_size);
  return {KvKind::latent, {{required(config, Field::layers), 1, width}}};
}

Attention attention_named(const nlohmann::json& type, std::string_view key) {
  const std::string name = type.is_string() ? type.get<std::string>() : "";
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (is_any({"full_attention", "attention", "hybrid", "global"})) return Attention::full;
  if (is_any({"sliding_attention", "chunked_attention"})) return Attention::windowed;
  if (is_any({"linear_attention", "mamba", "recurrent", "conv", "mlp", "moe"})) return Attention::none;
  reject("{} holds the unknown layer type {}", key, type.dump());
}

// From a key that names every layer. Empty without one.
LayerPlan listed_layers(const Config& config) {
  LayerPlan plan;
  for (const char letter : config.text("hybrid_override_pattern").value_or("")) {
    plan.push_back(letter == '*' ? Attention::full : Attention::none);
  }
  for (const char* key : {"layers_block_type", "layer_types"}) {
    if (!plan.empty() || !config.has(key)) continue;
    for (const nlohmann::json& type : config.json().at(key)) plan.push_back(attention_named(type, key));
  }
  return plan;
}

std::optional<std::uint64_t> window_of(const Config& config) {
  if (const auto chunk = config.count("attention_chunk_size"); chunk > 0) return chunk;
  const bool off_by_default = family_of(config).starts_with("qwen");
  const auto window = config.count("sliding_window");
  return window > 0 && config.flag("use_sliding_window").value_or(!off_by_default) ? window : std::nullopt;
}

// Every layer whose number, counted from 1, is a multiple of this sees the whole context. 0: none does.
std::uint64_t global_period_of(const Config& config) {
  if (const auto period = config.count("sliding_window_pattern")) return *period;
  if (config.has("attention_chunk_size")) return config.count("no_rope_layer_interval").value_or(4);
  constexpr std::array<std::pair<std::string_view, int>, 7> kFamilies{
      {{"gemma2", 2}, {"gpt_oss", 2}, {"cohere2", 4}, {"olmo3", 4}, {"gemma3n", 5}, {"gemma3", 6}, {"gemma4", 6}}};
  for (const auto& [family, period] : kFamilies) {
    if (family_of(config).starts_with(family)) return period;
  }
  return 0;
}

LayerPlan patterned_layers(const Config& config, std::uint64_t layers) {
  const std::uint64_t period = config.count("attn_layer_period").value_or(0);
  const std::uint64_t offset = config.count("attn_layer_offset").value_or(0);
  const std::uint64_t interval =
      config.count("full_attention_interval").value_or(family_of(config).starts_with("qwen3_5") ? 4 : 0);
  const std::vector<std::int64_t> attending = config.integers("full_attn_idxs");
  const std::uint64_t global_period = global_period_of(config);
  const std::uint64_t first_windowed = config.count("max_window_layers").value_or(0);
  const std::vector<std::int64_t> chunked =
      config.has("attention_chunk_size") ? config.integers("no_rope_layers") : std::vector<std::int64_t>();
  const auto attention_of = [&](std::uint64_t layer) {
    if (!attending.empty()) return std::ranges::count(attending, layer) > 0 ? Attention::full : Attention::none;
    if (period > 0) return layer % period == offset ? Attention::full : Attention::none;
    if (interval > 0) return (layer + 1) % interval == 0 ? Attention::full : Attention::none;
    if (layer < chunked.size()) return chunked[layer] != 0 ? Attention::windowed : Attention::full;
    const bool global = layer < first_windowed || (global_period > 0 && (layer + 1) % global_period == 0);
    return global ? Attention::full : Attention::windowed;
  };
  LayerPlan plan;
  for (std::uint64_t layer = 0; layer < layers; ++layer) plan.push_back(attention_of(layer));
  return plan;
}

// Gemma 4's global layers have heads of their own.
LayerGroup global_layer_like(LayerGroup layer, const Config& config) {
  layer.head_size = usable(config.count("global_head_dim").value_or(layer.head_size), Field::head_size);
  if (config.flag("attention_k_eq_v").value_or(true)) {
    layer.kv_heads = usable(config.count("num_global_key_value_heads").value_or(layer.kv_heads), Field::kv_heads);
  }
  return layer;
}

// transformers 5 saves the same as overrides by layer.
LayerGroup with_overrides(LayerGroup layer, const Config& config, std::size_t number) {
  if (const std::optional<Config> own = overrides_of_layer(config, number)) {
    layer.head_size = usable(own->find(Field::head_size).value_or(layer.head_size), Field::head_size);
    layer.kv_heads = usable(own->find(Field::kv_heads).value_or(layer.kv_heads), Field::kv_heads);
  }
  return layer;
}

// The floats that one recurrent layer keeps for a sequence: DeltaNet's matrices, and a convolution's last inputs.
std::optional<std::uint64_t> state_floats_of(const Config& config) {
  const auto size = [&](std::string_view key, std::uint64_t fallback) {
    return usable(config.count(key).value_or(fallback), Field::head_size);
  };
  if (family_of(config).starts_with("lfm2"))
    return checked_product({size("conv_L_cache", 3) - 1, required(config, Field::hidden_size)});
  if (!family_of(config).starts_with("qwen")) return std::nullopt;
  const std::uint64_t key_size = size("linear_key_head_dim", 128);
  const std::uint64_t keys = checked_product({size("linear_num_key_heads", 16), key_size});
  const std::uint64_t values =
      checked_product({size("linear_num_value_heads", 32), size("linear_value_head_dim", 128)});
  return checked_product({key_size, values}) +
         checked_product({size("linear_conv_kernel_dim", 4) - 1, 2 * keys + values});
}

KvGeometry decoder_geometry(const Config& config) {
  LayerPlan plan = listed_layers(config);
  if (plan.empty()) plan = patterned_layers(config, required(config, Field::layers));
  usable(plan.size(), Field::layers);
  const std::uint64_t recurrent_layers = std::ranges::count(plan, Attention::none);
  const bool hybrid = recurrent_layers > 0;
  // The last layers of Gemma 3n and Gemma 4 read the cache of earlier ones.
  if (const std::uint64_t shared = config.count("num_kv_shared_layers").value_or(0); shared < plan.size()) {
    plan.resize(plan.size() - shared);
  }

  const std::uint64_t heads = required(config, Field::query_heads);
  const LayerGroup local{1, kv_heads_of(config, heads), head_size_of(config, heads), window_of(config)};
  const LayerGroup global = global_layer_like({1, local.kv_heads, local.head_size}, config);
  KvGeometry geometry{hybrid ? KvKind::hybrid : KvKind::standard};
  if (hybrid) {
    const std::optional<std::uint64_t> floats = state_floats_of(config);
    geometry.state_bytes =
        floats ? std::optional(checked_product({recurrent_layers, *floats, sizeof(float)})) : std::nullopt;
  }
  for (std::size_t number = 0; number < plan.size(); ++number) {
    if (plan[number] == Attention::none) continue;
    const LayerGroup layer = with_overrides(plan[number] == Attention::full ? global : local, config, number);
    if (layer.window && !hybrid) geometry.kind = KvKind::sliding_window;
    const auto alike = std::ranges::find_if(geometry.groups, [&](const LayerGroup& group) {
      return group.kv_heads == layer.kv_heads && group.head_size == layer.head_size && group.window == layer.window;
    });
    if (alike == geometry.groups.end()) {
      geometry.groups.push_back(layer);
    } else {
      ++alike->layers;
    }
  }
  return geometry;
}

KvGeometry classify(const Config& whole) {
  if (is_transducer(whole)) return {.kind = KvKind::encoder};
  if (whole.has("decoder_layers") || whole.flag("is_encoder_decoder").value_or(false) ||
      family_of(whole) == "whisper") {
    return encoder_decoder_geometry(whole);
  }
  const Config config = language_config(whole);
  const std::string family = family_of(config);
  if (family == "mamba" || family == "mamba2" || family == "falcon_mamba")
    return {.kind = KvKind::state_space, .state_bytes = std::nullopt};
  if (is_text_encoder(config) || family == "piper") return {.kind = KvKind::encoder};
  if (const auto rank = config.count("kv_lora_rank")) return latent_geometry(config, *rank);
  return decoder_geometry(config);
}

std::string describe_groups(const KvGeometry& geometry) {
  if (geometry.groups.empty())
    return geometry.state_bytes ? "no layer keeps K/V" : "no layer keeps K/V; recurrent state is not counted";
  std::vector<std::string> parts;
  for (const LayerGroup& group : geometry.groups) {
    const std::string shape =
        geometry.kind == KvKind::latent
            ? fmt::format("a latent vector of {}", group.head_size)
            : fmt::format("{} KV head{} of {}", group.kv_heads, group.kv_heads == 1 ? "" : "s", group.head_size);
    parts.push_back(fmt::format("{} {}layers with {}{}", group.layers,
                                geometry.kind == KvKind::encoder_decoder ? "decoder " : "", shape,
                                group.window ? fmt::format(" and a window of {}", *group.window) : ""));
  }
  if (!geometry.state_bytes) parts.emplace_back("the other layers' recurrent state is not counted");
  return fmt::to_string(fmt::join(parts, "; "));
}

// A size written as 8.0 or "8" counts as absent, which must not pass in silence.
std::string describe_ignored(const Config& config) {
  std::vector<std::string_view> keys{"decoder_layers",       "decoder_attention_heads",
                                     "max_source_positions", "sliding_window",
                                     "kv_lora_rank",         "qk_rope_head_dim"};
  for (const Field field : {Field::layers, Field::hidden_size, Field::query_heads, Field::kv_heads, Field::head_size}) {
    keys.insert(keys.end(), aliases_of(field).begin(), aliases_of(field).end());
  }
  std::erase_if(keys, [&](std::string_view key) { return !config.has(key) || config.count(key); });
  return keys.empty() ? "" : fmt::format("; ignored for not being an unsigned integer: {}", fmt::join(keys, ", "));
}

}  // namespace

std::string describe_missing(Field field) {
  constexpr std::array kNames{"number of layers", "hidden size", "number of heads", "number of KV heads",
                              "head size",        "FFN width",   "vocabulary size", "context length"};
  return fmt::format("no usable {} ({})", kNames.at(static_cast<std::size_t>(field)),
                     fmt::join(aliases_of(field), ", "));
}

Derived<KvGeometry> read_kv_geometry(const Config& config) {
  const std::string ignored = describe_ignored(language_config(config));
  try {
    const KvGeometry geometry = classify(config);
    return {geometry, describe_groups(geometry) + ignored};
  } catch (const Error& error) {
    return {std::nullopt, error.what() + ignored};
  }
}

}  // namespace quire::execution
