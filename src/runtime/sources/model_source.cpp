#include "runtime/sources/model_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "base/weight_files.h"
#include "execution/language_config.h"
#include "hub/gguf_files.h"
#include "hub/hub.h"
#include "hub/voice_files.h"
#include "models/blueprint.h"
#include "models/weights/safetensors.h"
#include "runtime/sources/gguf_source.h"
#include "runtime/sources/piper_source.h"

namespace quire::runtime {
namespace {

// A folder as transformers saves it.
class SafetensorsFolder final : public ModelSource {
 public:
  SafetensorsFolder(std::filesystem::path folder, models::SentenceModules modules)
      : folder_(std::move(folder)), modules_(std::move(modules)) {}

  const std::filesystem::path& path() const override { return folder_; }
  execution::Config config() const override { return execution::Config::read(folder_ / "config.json"); }
  models::StoredTensors tensors(const accel::VectorMath& math) const override {
    models::StoredTensors tensors = models::read_safetensors(folder_, math);
    for (const models::DenseModule& dense : modules_.dense) {
      std::ranges::move(models::read_safetensors(folder_ / dense.folder, math, dense.tensor_prefix()),
                        std::back_inserter(tensors));
    }
    return tensors;
  }
  text::Tokenizer tokenizer() const override { return text::Tokenizer::load(folder_); }
  text::ChatTemplate chat_template() const override { return text::ChatTemplate(folder_); }
  nlohmann::json settings(const std::string& file) const override { return read_json_if_present(folder_ / file); }
  models::SentenceModules sentence_modules() const override { return modules_; }

 private:
  std::filesystem::path folder_;
  models::SentenceModules modules_;
};

// An encoder is of no use without its modules. But a text model that another tool has cached must start with no
// network, and nothing more is asked for of a model whose config is refused.
bool may_have_modules(const ModelOutline& outline, const hub::Reader& reader) {
  if (execution::is_text_encoder(outline.config)) return true;
  if (reader.is_whole_without("modules.json")) return false;
  try {
    outline.blueprint();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// With `keeps`, each file that is read is first put in the cache.
ModelOutline read_folder_outline(hub::Reader& reader, bool keeps) {
  const std::string origin = reader.origin_of("config.json");
  ModelOutline outline{.config = {parse_json_object(reader.read_config(), origin), origin}};
  if (!may_have_modules(outline, reader)) return outline;
  const auto read = [&](const std::string& file) {
    if (keeps) reader.keep(file);
    return reader.read(file);
  };
  try {
    outline.modules = models::read_sentence_modules(
        outline.config, {.read = read, .origin_of = std::bind_front(&hub::Reader::origin_of, &reader)});
  } catch (const Error& error) {
    if (keeps || error.fault() != Fault::invalid) throw;
    outline.modules_refusal = error;
  }
  return outline;
}

// The rest of the model must be on disk. Which files its modules have is known only by reading them in turn.
models::SentenceModules fetch_sentence_modules(const std::string& name) {
  hub::Reader reader(name);
  models::SentenceModules modules = read_folder_outline(reader, /*keeps=*/true).modules;
  for (const models::DenseModule& dense : modules.dense) reader.keep(fmt::format("{}/{}", dense.folder, kWeightsFile));
  return modules;
}

}  // namespace

models::Blueprint ModelOutline::blueprint() const {
  if (modules_refusal) throw Error(*modules_refusal);
  models::Checkpoint no_data = tensors ? models::Checkpoint(config.origin(), *tensors) : models::Checkpoint();
  return models::read_blueprint(config, no_data, modules);
}

std::unique_ptr<ModelSource> open_model_source(const std::string& name) {
  if (hub::names_a_voice(name)) return open_piper(name, /*thorough=*/false);
  if (hub::GgufFiles::are_named_by(name)) return open_gguf(name);
  std::filesystem::path folder = hub::resolve(name);
  return std::make_unique<SafetensorsFolder>(std::move(folder), fetch_sentence_modules(name));
}

ModelOutline read_model_outline(const std::string& name) {
  if (hub::names_a_voice(name)) return read_piper_outline(name);
  if (hub::GgufFiles::are_named_by(name)) return read_gguf_outline(name);
  hub::Reader reader(name);
  return read_folder_outline(reader, /*keeps=*/false);
}

std::filesystem::path pull_model(const std::string& name) {
  if (hub::names_a_voice(name)) return open_piper(name, /*thorough=*/true)->path();
  if (hub::GgufFiles::are_named_by(name)) return pull_gguf(name);
  read_model_outline(name).blueprint();
  std::filesystem::path folder = hub::pull(name, text::Tokenizer::load);
  fetch_sentence_modules(name);
  return folder;
}

void check_tokenizer(const std::string& name) {
  if (hub::names_a_voice(name)) return;
  if (hub::GgufFiles::are_named_by(name)) return check_gguf_tokenizer(name);
  if (const auto folder = hub::Reader(name).check_tokenizer()) text::Tokenizer::load(*folder);
}

}  // namespace quire::runtime
