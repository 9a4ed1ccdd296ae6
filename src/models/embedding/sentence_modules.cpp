#include "models/embedding/sentence_modules.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/error.h"
#include "base/json_file.h"
#include "base/plain_path.h"
#include "execution/language_config.h"

namespace quire::models {
namespace {

using execution::Config;

constexpr const char* kModulesFile = "modules.json";
constexpr std::size_t kMostModules = 16;
constexpr int kMostModuleFeatures = 1 << 16;

struct PoolingName {
  Pooling pooling;
  std::string_view name;
  std::string_view older_flag;
};

constexpr std::array kPoolingNames{
    PoolingName{Pooling::cls, "cls", "pooling_mode_cls_token"},
    PoolingName{Pooling::max, "max", "pooling_mode_max_tokens"},
    PoolingName{Pooling::mean, "mean", "pooling_mode_mean_tokens"},
    PoolingName{Pooling::mean_sqrt_length, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    PoolingName{Pooling::weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    PoolingName{Pooling::last_token, "lasttoken", "pooling_mode_lasttoken"}};

// An entry of modules.json.
struct ListedModule {
  std::string type;
  std::string folder;

  // The package that holds a class has changed between releases, and its name has not.
  bool is(std::string_view name) const {
    return type.starts_with("sentence_transformers.") && type.substr(type.rfind('.') + 1) == name;
  }
};

std::string in_ascii(const nlohmann::json& value) { return value.dump(-1, ' ', /*ensure_ascii=*/true); }

std::optional<Config> find_side_file(const SideFiles& files, const std::string& name) {
  const std::optional<std::string> text = files.read(name);
  if (!text) return std::nullopt;
  const std::string origin = files.origin_of(name);
  return Config(parse_json_object(*text, origin), origin);
}

std::vector<ListedModule> list_modules(const SideFiles& files) {
  const std::optional<std::string> text = files.read(kModulesFile);
  if (!text) return {};
  const std::string origin = files.origin_of(kModulesFile);
  // As a member of an object, the list gets the checks of every other JSON file.
  const nlohmann::json list = parse_json_object(fmt::format(R"({{"list":{}}})", *text), origin).at("list");
  if (!list.is_array() || list.size() > kMostModules)
    reject("{} must hold a list of at most {} modules", origin, kMostModules);
  std::vector<ListedModule> modules;
  for (const nlohmann::json& entry : list) {
    if (!entry.is_object()) reject("{} lists {:.60}, which is not a module", origin, in_ascii(entry));
    const Config module(entry, origin);
    modules.push_back({.type = module.text("type").value_or(""), .folder = module.text("path").value_or("")});
  }
  return modules;
}

Config config_of_module(const SideFiles& files, const ListedModule& module) {
  if (!is_plain_path(module.folder)) {
    reject("{}: the path \"{:.60}\" is not a folder within the model", files.origin_of(kModulesFile), module.folder);
  }
  const std::string name = module.folder + "/config.json";
  std::optional<Config> config = find_side_file(files, name);
  if (!config) reject("{} is missing, and {} names its folder", files.origin_of(name), kModulesFile);
  return std::move(*config);
}

// Refuses a setting that is there, and is neither empty nor `usual`.
void require_usual(const Config& config, const char* key, const nlohmann::json& usual = {}) {
  const nlohmann::json value = config.json().value(key, nlohmann::json());
  if (value.empty() || value == usual) return;
  reject("{}: {} {:.80} is not supported", config.origin(), key, in_ascii(value));
}

int read_features(const Config& config, const char* key) {
  const std::int64_t features = config.integer(key).value_or(0);
  if (features < 1 || features > kMostModuleFeatures)
    reject("{}: {} must be from 1 to {}", config.origin(), key, kMostModuleFeatures);
  return static_cast<int>(features);
}

// Whether a setting names torch's class `name`, and not its Identity. Any other is refused.
std::optional<bool> names_activation(const Config& config, const char* key, std::string_view name) {
  const std::optional<std::string> path = config.text(key);
  if (!path) return std::nullopt;
  const std::string found = path->starts_with("torch.nn.") ? path->substr(path->rfind('.') + 1) : "";
  if (found != name && found != "Identity")
    reject("{}: {} \"{:.60}\" is not supported; quire runs {} and Identity", config.origin(), key, *path, name);
  return found == name;
}

std::vector<Pooling> read_poolings(const Config& config) {
  std::vector<Pooling> poolings;
  if (!config.has("pooling_mode")) {
    for (const PoolingName& known : kPoolingNames) {
      if (config.flag(known.older_flag).value_or(false)) poolings.push_back(known.pooling);
    }
    return poolings.empty() ? std::vector{Pooling::mean} : poolings;
  }
  // Iterating a string gives that string.
  for (const nlohmann::json& mode : config.json().at("pooling_mode")) {
    const auto* known = std::ranges::find_if(kPoolingNames, [&](const PoolingName& one) { return mode == one.name; });
    if (known == kPoolingNames.end())
      reject("{}: pooling_mode {:.60} is not supported", config.origin(), in_ascii(mode));
    poolings.push_back(known->pooling);
  }
  if (poolings.empty() || poolings.size() > kPoolingNames.size())
    reject("{}: pooling_mode must name from 1 to {} modes", config.origin(), kPoolingNames.size());
  return poolings;
}

void read_pooling_module(const Config& config, SentenceModules& modules) {
  modules.poolings = read_poolings(config);
  modules.pools_prompt = config.flag("include_prompt").value_or(true);
  for (const char* key : {"word_embedding_dimension", "embedding_dimension"}) {
    if (config.has(key)) modules.pooled_width = read_features(config, key);
  }
}

DenseModule read_dense_module(const Config& config, const std::string& folder) {
  require_usual(config, "module_input_name", "sentence_embedding");
  require_usual(config, "module_output_name", "sentence_embedding");
  require_usual(config, "use_residual", false);
  return {.folder = folder,
          .inputs = read_features(config, "in_features"),
          .outputs = read_features(config, "out_features"),
          .biased = config.flag("bias").value_or(true),
          .with_tanh = names_activation(config, "activation_function", "Tanh").value_or(true)};
}

void read_chain(const SideFiles& files, const std::vector<ListedModule>& listed, SentenceModules& modules) {
  for (std::size_t index = 0; index < listed.size(); ++index) {
    const ListedModule& module = listed[index];
    if (index == 0 && module.is("Transformer") && module.folder.empty()) continue;
    if (index == 1 && module.is("Pooling")) {
      read_pooling_module(config_of_module(files, module), modules);
    } else if (index > 1 && module.is("Dense")) {
      modules.dense.push_back(read_dense_module(config_of_module(files, module), module.folder));
    } else if (index > 1 && index + 1 == listed.size() && module.is("Normalize")) {
      modules.normalizes = true;
    } else {
      reject(
          "{}: module {}, {:.100} in \"{:.60}\", is not supported; quire runs a Transformer in the model's own folder, "
          "then Pooling, any Dense, and Normalize",
          files.origin_of(kModulesFile), index, module.type, module.folder);
    }
  }
}

void read_token_limit(const Config& config, const char* key, SentenceModules& modules) {
  // transformers writes 1e30 for a tokenizer without a limit.
  constexpr double kBeyondAnyContext = 1 << 30;
  const std::optional<double> limit = config.number(key);
  if (!limit) return;
  if (*limit < 1) reject("{}: {} must be positive", config.origin(), key);
  modules.max_tokens = static_cast<int>(std::min(*limit, kBeyondAnyContext));
}

void read_tokenizer_settings(const Config& config, SentenceModules& modules) {
  read_token_limit(config, "model_max_length", modules);
  if (!config.has("model_input_names")) return;
  const nlohmann::json& names = config.json().at("model_input_names");
  modules.uses_token_types = std::find(names.begin(), names.end(), "token_type_ids") != names.end();
}

void read_transformer_settings(const Config& config, SentenceModules& modules) {
  read_token_limit(config, "max_seq_length", modules);
  modules.lower_case = config.flag("do_lower_case").value_or(false);
  require_usual(config, "transformer_task",
                modules.poolings.empty() ? "sequence-classification" : "feature-extraction");
  for (const char* key : {"processing_kwargs", "query_length", "document_length", "query_expansion", "model_args",
                          "model_kwargs", "config_args", "config_kwargs", "tokenizer_args", "processor_kwargs"})
    require_usual(config, key);
  const std::optional<Config> modalities = config.child("modality_config");
  if (!modalities) return;
  // With this, texts go through the chat template.
  require_usual(*modalities, "message");
  if (const std::optional<Config> text = modalities->child("text")) {
    require_usual(*text, "method", "forward");
    require_usual(*text, "method_output_name", modules.poolings.empty() ? "logits" : "last_hidden_state");
  }
}

void read_model_settings(const Config& config, SentenceModules& modules) {
  require_usual(config, "model_type", modules.poolings.empty() ? "CrossEncoder" : "SentenceTransformer");
  require_usual(config, "truncate_dim");
  modules.scores_by_sigmoid = names_activation(config, "activation_fn", "Sigmoid").value_or(modules.scores_by_sigmoid);
  if (const std::optional<Config> prompts = config.child("prompts")) {
    for (const auto& [name, prompt] : prompts->json().items()) modules.prompts[name] = prompts->text(name).value_or("");
  }
  const std::optional<std::string> name = config.text("default_prompt_name");
  if (!name) return;
  if (!modules.prompts.contains(*name))
    reject("{}: default_prompt_name \"{:.60}\" is not among the prompts", config.origin(), *name);
  modules.default_prompt = modules.prompts.at(*name);
}

// Older releases kept a cross-encoder's activation in config.json, under one of two keys.
bool config_asks_for_sigmoid(const Config& config) {
  const std::optional<Config> section = config.child("sentence_transformers");
  if (section && section->has("activation_fn"))
    return names_activation(*section, "activation_fn", "Sigmoid").value_or(true);
  return names_activation(config, "sbert_ce_default_activation_function", "Sigmoid").value_or(true);
}

}  // namespace

SentenceModules read_sentence_modules(const Config& config, const SideFiles& files) {
  const std::vector<ListedModule> listed = list_modules(files);
  const bool pools = std::ranges::any_of(listed, [](const ListedModule& module) { return module.is("Pooling"); });
  if (!pools && !execution::is_text_encoder(config)) return {};

  SentenceModules modules;
  read_chain(files, listed, modules);
  if (!pools) modules.scores_by_sigmoid = config_asks_for_sigmoid(config);
  if (const auto tokenizer = find_side_file(files, "tokenizer_config.json"))
    read_tokenizer_settings(*tokenizer, modules);
  if (listed.empty()) return modules;
  for (const char* name :
       {"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_xlm-roberta_config.json"}) {
    const std::optional<Config> transformer = find_side_file(files, name);
    if (!transformer) continue;
    read_transformer_settings(*transformer, modules);
    break;
  }
  if (const auto model = find_side_file(files, "config_sentence_transformers.json"))
    read_model_settings(*model, modules);
  return modules;
}

}  // namespace quire::models
