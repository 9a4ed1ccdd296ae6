#include "runtime/sources/model_source.h"

#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "hub/gguf_files.h"
#include "hub/hub.h"
#include "models/blueprint.h"
#include "models/weights/safetensors.h"
#include "runtime/sources/gguf_source.h"

namespace quire::runtime {
namespace {

// A folder as transformers saves it.
class SafetensorsFolder final : public ModelSource {
 public:
  explicit SafetensorsFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& path() const override { return folder_; }
  execution::Config config() const override { return execution::Config::read(folder_ / "config.json"); }
  models::StoredTensors tensors(const accel::VectorMath& math) const override {
    return models::read_safetensors(folder_, math);
  }
  text::Tokenizer tokenizer() const override { return text::Tokenizer::load(folder_); }
  text::ChatTemplate chat_template() const override { return text::ChatTemplate(folder_); }
  nlohmann::json settings(const std::string& file) const override { return read_json_if_present(folder_ / file); }

 private:
  std::filesystem::path folder_;
};

}  // namespace

models::Blueprint ModelOutline::blueprint() const {
  models::Checkpoint no_data = tensors ? models::Checkpoint(config.origin(), *tensors) : models::Checkpoint();
  return models::read_blueprint(config, no_data);
}

std::unique_ptr<ModelSource> open_model_source(const std::string& name) {
  if (hub::GgufFiles::are_named_by(name)) return open_gguf(name);
  return std::make_unique<SafetensorsFolder>(hub::resolve(name));
}

ModelOutline read_model_outline(const std::string& name) {
  if (hub::GgufFiles::are_named_by(name)) return read_gguf_outline(name);
  hub::Reader reader(name);
  const std::string origin = reader.origin_of("config.json");
  return {.config = {parse_json_object(reader.read_config(), origin), origin}};
}

std::filesystem::path pull_model(const std::string& name) {
  if (hub::GgufFiles::are_named_by(name)) return pull_gguf(name);
  read_model_outline(name).blueprint();
  return hub::pull(name, text::Tokenizer::load);
}

void check_tokenizer(const std::string& name) {
  if (hub::GgufFiles::are_named_by(name)) return check_gguf_tokenizer(name);
  if (const auto folder = hub::Reader(name).check_tokenizer()) text::Tokenizer::load(*folder);
}

}  // namespace quire::runtime
