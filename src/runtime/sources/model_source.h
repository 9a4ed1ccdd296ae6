#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "base/error.h"
#include "execution/config.h"
#include "models/blueprint.h"
#include "models/weights/stored_tensor.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

// All that loading reads of a model. Each format of model files has one of these.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  // For messages.
  virtual const std::filesystem::path& path() const = 0;

  virtual execution::Config config() const = 0;
  // Under transformers' names. `math` must outlive them.
  virtual models::StoredTensors tensors(const accel::VectorMath& math) const = 0;
  virtual text::Tokenizer tokenizer() const = 0;
  virtual text::ChatTemplate chat_template() const = 0;
  // What transformers keeps in the file of that name, such as generation_config.json. An empty object if there is none.
  virtual nlohmann::json settings(const std::string& file) const = 0;
  // Empty unless it is an embedding model or a reranker.
  virtual models::SentenceModules sentence_modules() const { return {}; }
};

// What can be known of a model before its weights are fetched.
struct ModelOutline {
  execution::Config config;
  std::optional<execution::TensorInfos> tensors;  // empty where the config decides what the model will take
  models::SentenceModules modules;
  std::optional<Error> modules_refusal;  // why those cannot be followed. The config can still be inspected

  // With no data. Refuses what loading would, as far as that can be told.
  models::Blueprint blueprint() const;
};

// In these, `name` is a MODEL as users give it: a folder, a GGUF or ONNX file, or a hub id with or without a tag.

// Downloads the model if it is not on disk.
std::unique_ptr<ModelSource> open_model_source(const std::string& name);

// Reads nothing else of a model that is not on disk yet. But a voice is downloaded: its shapes lie all through its
// file.
ModelOutline read_model_outline(const std::string& name);

// Downloads a model and returns its folder or first file. One that quire cannot run is refused before its weights are
// fetched.
std::filesystem::path pull_model(const std::string& name);

// Refuses a model without a tokenizer, or with one on disk that cannot be used. Downloads none.
void check_tokenizer(const std::string& name);

}  // namespace quire::runtime
