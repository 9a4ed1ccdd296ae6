#include "models/embedding/pooled_blueprint.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace quire::models {
namespace {

// Such a model keeps a known model_type, and its own code changes the attention, the positions or the pooling.
void refuse_own_code(const execution::Config& config) {
  const std::optional<execution::Config> classes = config.child("auto_map");
  for (const char* key : {"AutoModel", "AutoModelForSequenceClassification"}) {
    if (classes && classes->has(key))
      reject("{}: auto_map gives {} code of its own, which quire cannot follow", config.origin(), key);
  }
}

void check_pooled_width(const execution::Config& config, const SentenceModules& modules, int width) {
  if (modules.pooled_width.value_or(width) == width) return;
  reject("{}: the model's width is {}, and its Pooling module is for {}", config.origin(), width,
         modules.pooled_width.value_or(width));
}

// These layers see one row of each text, so rounding them would save nothing.
void add_head_layer(TextEncoderSpec& spec, Checkpoint& checkpoint, const std::string& name, int outputs, bool biased,
                    bool with_tanh) {
  const accel::Projection projection = checkpoint.projection(name, outputs, spec.encoder.outputs(), biased);
  const LinearId linear = spec.linears.add({.parts = {projection}, .keeps_floats = true});
  spec.encoder.head.push_back({.linear = linear, .outputs = outputs, .with_tanh = with_tanh});
}

void add_classifier(TextEncoderSpec& spec, const execution::Config& config, Checkpoint& checkpoint) {
  const auto is_classifier = [](const nlohmann::json& name) {
    return name.is_string() && name.get<std::string>().ends_with("ForSequenceClassification");
  };
  const nlohmann::json classes = config.json().value("architectures", nlohmann::json());
  if (std::none_of(classes.begin(), classes.end(), is_classifier)) {
    reject(
        "{}: nothing says how this encoder's states become one vector. An embedding model needs sentence-transformers' "
        "modules.json with a Pooling module, and a reranker a class ...ForSequenceClassification",
        config.origin());
  }
  // Two is transformers' default.
  const std::optional<execution::Config> names = config.child("id2label");
  const std::int64_t labels = names ? std::ssize(names->json()) : config.integer("num_labels").value_or(2);
  if (labels != 1) reject("{}: the classifier has {} labels, and a reranker has one", config.origin(), labels);
  spec.encoder.poolings = {Pooling::cls};
  add_head_layer(spec, checkpoint, spec.classifier.hidden, spec.encoder.shape.width, /*biased=*/true,
                 /*with_tanh=*/true);
  add_head_layer(spec, checkpoint, spec.classifier.output, 1, /*biased=*/true, /*with_tanh=*/false);
}

void add_pooling(TextEncoderSpec& spec, const execution::Config& config, Checkpoint& checkpoint) {
  check_pooled_width(config, spec.modules, spec.encoder.shape.width);
  spec.encoder.poolings = spec.modules.poolings;
  for (const DenseModule& dense : spec.modules.dense) {
    if (dense.inputs != spec.encoder.outputs()) {
      reject("{}: the Dense module in {} takes {} features, and is given {}", config.origin(), dense.folder,
             dense.inputs, spec.encoder.outputs());
    }
    add_head_layer(spec, checkpoint, dense.tensor_prefix() + "linear", dense.outputs, dense.biased, dense.with_tanh);
  }
}

LastTokenSpec pooled_decoder(LanguageModelSpec model, const execution::Config& config, const SentenceModules& modules) {
  if (modules.poolings != std::vector{Pooling::last_token})
    reject("{}: of a decoder's Pooling modes, only lasttoken is supported", config.origin());
  if (!modules.dense.empty()) reject("{}: a Dense module is not supported after a decoder", config.origin());
  check_pooled_width(config, modules, model.decoder.shape.width);
  model.decoder.context = std::min(model.decoder.context, modules.max_tokens.value_or(model.decoder.context));
  return {.model = std::move(model), .modules = modules};
}

}  // namespace

Blueprint with_modules(Blueprint blueprint, const execution::Config& config, Checkpoint& checkpoint,
                       const SentenceModules& modules) {
  auto* spec = std::get_if<TextEncoderSpec>(&blueprint);
  if (spec == nullptr && modules.poolings.empty()) return blueprint;
  refuse_own_code(config);
  if (auto* decoder = std::get_if<LanguageModelSpec>(&blueprint))
    return pooled_decoder(std::move(*decoder), config, modules);
  if (spec == nullptr) reject("{}: a Pooling module is not supported on a speech model", config.origin());

  spec->modules = modules;
  spec->encoder.context = std::min(spec->encoder.context, modules.max_tokens.value_or(spec->encoder.context));
  if (spec->is_cross_encoder()) {
    add_classifier(*spec, config, checkpoint);
  } else {
    add_pooling(*spec, config, checkpoint);
  }
  return blueprint;
}

}  // namespace quire::models
