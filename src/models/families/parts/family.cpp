#include "models/families/parts/family.h"

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "execution/gguf/gguf_model.h"

namespace quire::models {
namespace {

using execution::Field;

// Far above any published model, and low enough that no product of two overflows where we form one.
int limit_of(Field field) {
  switch (field) {
    case Field::layers:
    case Field::query_heads:
    case Field::kv_heads:
    case Field::head_size:
      return 1024;
    case Field::hidden_size:
    case Field::ffn_width:
      return 1 << 18;
    case Field::vocabulary:
    case Field::context:
      break;
  }
  return 1 << 24;
}

}  // namespace

int read_size(const execution::Config& config, Field field, std::string_view key, int fallback) {
  const std::int64_t size = config.integer(key).value_or(fallback);
  if (size < 1 || size > limit_of(field)) {
    reject("{}: {} must be from 1 to {}, not {}", config.origin(), key, limit_of(field), size);
  }
  return static_cast<int>(size);
}

int read_size(const execution::Config& config, Field field, int fallback) {
  for (const std::string_view key : execution::aliases_of(field)) {
    if (config.has(key)) return read_size(config, field, key, fallback);
  }
  return fallback;
}

int read_count(const execution::Config& config, std::string_view key, int fallback) {
  return read_size(config, Field::layers, key, fallback);
}

float read_positive(const execution::Config& config, std::string_view key, double fallback) {
  const auto value = static_cast<float>(config.number(key).value_or(fallback));
  if (!std::isnormal(value) || value < 0) reject("{}: {} must be a positive number", config.origin(), key);
  return value;
}

accel::Activation read_activation(const execution::Config& config, std::string_view key, std::string_view fallback) {
  using enum accel::Activation;
  static const std::map<std::string_view, accel::Activation> kByName{
      {"gelu", gelu}, {"gelu_new", gelu_tanh}, {"gelu_fast", gelu_tanh}, {"gelu_pytorch_tanh", gelu_tanh},
      {"relu", relu}, {"silu", silu},          {"swish", silu},
  };
  const std::string name = config.text(key).value_or(std::string(fallback));
  const auto found = kByName.find(name);
  if (found == kByName.end()) reject("{}: {} \"{:.60}\" is not supported", config.origin(), key, name);
  return found->second;
}

void refuse_flag(const execution::Config& config, std::string_view key) {
  if (config.flag(key).value_or(false)) reject("{}: {} is not supported", config.origin(), key);
}

bool is_from_gguf(const execution::Config& config) { return config.has(execution::kFromGguf); }

std::vector<bool> read_layer_types(const execution::Config& config, int layers, std::string_view special,
                                   const std::function<bool(int layer)>& fallback) {
  std::vector<bool> is_special;
  if (!config.has("layer_types")) {
    for (int layer = 0; layer < layers; ++layer) is_special.push_back(fallback(layer));
    return is_special;
  }
  const nlohmann::json& types = config.json().at("layer_types");
  if (!types.is_array() || std::ssize(types) != layers)
    reject("{}: layer_types must name each of the {} layers", config.origin(), layers);
  for (const nlohmann::json& type : types) {
    if (type != special && type != "full_attention") {
      reject("{}: layer_types holds {:.60}, and this family has full_attention and {}", config.origin(),
             type.dump(-1, ' ', /*ensure_ascii=*/true), special);
    }
    is_special.push_back(type == special);
  }
  return is_special;
}

int read_window(const execution::Config& config, int context, int fallback) {
  const bool is_absent = !config.json().contains("sliding_window");
  const std::int64_t window = is_absent ? fallback : config.integer("sliding_window").value_or(0);
  if (window < 0) reject("{}: sliding_window must not be negative", config.origin());
  return window < context ? static_cast<int>(window) : 0;
}

int divided_head_size(const execution::Config& config, int width, int heads) {
  if (width % heads != 0) reject("{}: a width of {} cannot be divided among {} heads", config.origin(), width, heads);
  return width / heads;
}

void check_heads(const execution::Config& config, const TransformerShape& shape) {
  if (shape.query_heads % shape.kv_heads != 0) {
    reject("{}: {} query heads cannot share {} KV heads", config.origin(), shape.query_heads, shape.kv_heads);
  }
  if (shape.head_size > accel::kMaxHeadSize) {
    reject("{}: the head size is {}, and at most {} is supported", config.origin(), shape.head_size,
           accel::kMaxHeadSize);
  }
}

float usual_attention_scale(const TransformerShape& shape) {
  return 1 / std::sqrt(static_cast<float>(shape.head_size));
}

std::vector<float> read_depthwise_weights(Checkpoint& checkpoint, const std::string& name,
                                          const std::vector<std::int64_t>& shape) {
  const std::vector<float> stored = checkpoint.values(name + ".weight", shape);
  const std::size_t channels = shape.front();
  const std::size_t taps = stored.size() / channels;
  std::vector<float> weights(stored.size());
  for (std::size_t at = 0; at < stored.size(); ++at) weights[at % taps * channels + at / taps] = stored[at];
  return weights;
}

void read_embeddings(LanguageModelSpec& model, Checkpoint& checkpoint, const std::string& table,
                     const std::string& head, int size, bool tied) {
  const auto read = [&](const std::string& name, const std::string& twin) {
    const bool borrowed = tied && !checkpoint.has(name) && checkpoint.has(twin);
    return checkpoint.table(borrowed ? twin : name, size, model.decoder.shape.width);
  };
  model.decoder.embed_tokens = read(table, head);
  model.lm_head = read(head, table);
  model.is_tied = tied && checkpoint.has(table) != checkpoint.has(head);
}

}  // namespace quire::models
