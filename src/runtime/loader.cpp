#include "runtime/loader.h"

#include <string_view>

namespace quire::runtime {
namespace {

// Ordinary text for int8 calibration. Any change to it changes the bits of every int8 model.
constexpr std::string_view kCalibrationPassage =
    "The ferry left at seven, as it does on most days. \"Is there a later one?\" she asked. He checked the board, "
    "which listed 3 more crossings, and said that the last would sail at 9:45 if the weather held. Most of the "
    "island's people work on the mainland, so a storm changes everything.";

// Published tokenizers may add a few tokens, such as a pad, that their model lacks.
constexpr int kMostSpareTokens = 256;

}  // namespace

ModelKind kind_of(const models::Blueprint& blueprint) {
  return std::visit([](const auto& spec) { return kind_of_spec(spec); }, blueprint);
}

models::LanguageModel Loading::load(models::LanguageModelSpec spec) {
  served.vocabulary = spec.lm_head.rows;
  if (served.tokenizer.size() > served.vocabulary + kMostSpareTokens) {
    reject("{}/tokenizer.json belongs to another model: it has {} tokens, and this one {}", source.path().native(),
           served.tokenizer.size(), served.vocabulary);
  }
  return models::calibrate_and_pack(backend, std::move(spec), kv_mode, served.tokenizer.encode(kCalibrationPassage));
}

LoadedModel load_model(accel::Backend& shared_backend, const ModelChoice& choice, const ServiceOptions& options,
                       const ModelNeeds& needs, int index) {
  const std::unique_ptr<ModelSource> source = open_model_source(choice.source);
  const text::Tokenizer tokenizer = source->tokenizer();
  const execution::Config config = source->config();
  std::unique_ptr<accel::Backend> backend = shared_backend.for_model(options.precision_of(choice), needs.weights);
  models::Checkpoint checkpoint(source->path().string(), source->tensors(backend->math()), *backend);
  models::Blueprint blueprint = models::read_blueprint(config, checkpoint);

  Loading loading{.choice = choice,
                  .source = *source,
                  .checkpoint = checkpoint,
                  .backend = *backend,
                  .kv_mode = options.kv_mode_of(choice),
                  .served = {.index = index,
                             .kind = kind_of(blueprint),
                             .name = choice.name,
                             .aliases = choice.aliases,
                             .unlisted_name = choice.unlisted_name,
                             .defaults = choice.defaults,
                             .path = source->path(),
                             .context = needs.context,
                             .weight_bytes = needs.weights,
                             .scratch_bytes = needs.scratch,
                             .device_bytes = needs.device,
                             .tokenizer = tokenizer}};
  LoadedModel loaded = std::visit([&](auto& spec) { return load_kind(loading, std::move(spec)); }, blueprint);
  loaded.backend = std::move(backend);
  return loaded;
}

}  // namespace quire::runtime
