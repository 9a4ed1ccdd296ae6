#include "execution/language_config.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

namespace quire::execution {
namespace {

constexpr std::array<std::pair<const char*, int>, 9> kGemma3Defaults{{{"vocab_size", 262208},
                                                                      {"hidden_size", 2304},
                                                                      {"intermediate_size", 9216},
                                                                      {"num_hidden_layers", 26},
                                                                      {"num_attention_heads", 8},
                                                                      {"num_key_value_heads", 4},
                                                                      {"head_dim", 256},
                                                                      {"sliding_window", 4096},
                                                                      {"max_position_embeddings", 131072}}};

}  // namespace

bool is_transducer(const Config& config) {
  return config.json().value("model_type", nlohmann::json()) == "parakeet_tdt";
}

Config language_config(const Config& config) {
  const auto nested = config.json().find("text_config");
  const bool is_nested = nested != config.json().end() && nested->is_object();
  nlohmann::json object = is_nested ? *nested : config.json();
  if (!object.contains("model_type")) object["model_type"] = config.json().value("model_type", nlohmann::json());
  for (const char* key : {"vocab_size", "quantization_config"}) {
    if (config.has(key)) object.emplace(key, config.json().at(key));
  }
  if (const auto encoder = config.json().find("encoder_config");
      is_transducer(config) && encoder != config.json().end() && encoder->is_object())
    object.insert(encoder->begin(), encoder->end());
  // Mistral 3's wrapper ties the embeddings unless it says otherwise.
  const bool is_mistral3 = config.json().value("model_type", nlohmann::json()) == "mistral3";
  if (is_nested && config.json().value("tie_word_embeddings", nlohmann::json(is_mistral3)) == true)
    object["tie_word_embeddings"] = true;
  if (object["model_type"] == "qwen3") object.emplace("head_dim", 128);
  if (object["model_type"] == "gemma3_text" || object["model_type"] == "gemma3") {
    for (const auto& [key, value] : kGemma3Defaults) object.emplace(key, value);
  }
  return {std::move(object), config.origin()};
}

bool is_text_encoder(const Config& config) {
  const nlohmann::json family = config.json().value("model_type", nlohmann::json());
  const bool is_decoder = config.json().value("is_decoder", nlohmann::json()) == true;
  return !is_decoder && (family == "bert" || family == "roberta" || family == "xlm-roberta");
}

std::optional<Config> overrides_of_layer(const Config& config, std::size_t layer) {
  const std::optional<Config> overrides = config.child("per_layer_config");
  // The layer's number may be padded with zeros.
  for (int digits = 1; overrides && digits <= 4; ++digits) {
    if (auto own = overrides->child(fmt::format("{:0{}}", layer, digits))) return own;
  }
  return std::nullopt;
}

}  // namespace quire::execution
