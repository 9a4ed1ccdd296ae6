#include "runtime/memory/model_needs.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "execution/estimate/estimate.h"
#include "models/footprint.h"
#include "runtime/loader.h"

namespace quire::runtime {
namespace {

// Measured: docs/memory.md has the method.
constexpr Bytes kTokenizerBytesPerToken = 160;
constexpr std::uint64_t kUsualVocabulary = 50'000;
// Each thread that has sampled keeps two rows of floats.
constexpr Bytes kSamplerBytesPerToken = 2 * sizeof(float);

// The automatic budget needs the whole estimate, so a config whose cache cannot be read has no reserve either.
execution::Derived<Bytes> reserve_for(const execution::Config& config, std::uint64_t context, execution::KvMode mode) {
  const execution::Derived<execution::KvGeometry> geometry = execution::read_kv_geometry(config);
  if (!geometry.value) return {std::nullopt, geometry.basis};
  return execution::activation_reserve(config, {.context = context, .kv_mode = mode});
}

// The keys of a [[model]] table that can be judged only once the model is known.
void check_model_table(const ModelChoice& model, ModelKind kind, const models::Footprint& footprint) {
  constexpr std::array kKeysOfEveryKind{"source", "name", "aliases", "precision", "kv-cache-mode"};
  for (const auto& [key, origin] : model.origins) {
    if (std::ranges::count(kKeysOfEveryKind, key) > 0) continue;
    const ModelKind wanted = key == "language" ? ModelKind::asr : ModelKind::text;
    if (wanted == kind) continue;
    fail(Fault::usage, "{}: is for a {} model, and {} is not one", origin, name_of(wanted), model.name);
  }
  if (model.context && *model.context > footprint.context) {
    fail(Fault::usage, "{}: {} is above the {} tokens that {} takes", model.origins.at("context"), *model.context,
         footprint.context, model.name);
  }
}

}  // namespace

ModelNeeds needs_of(const execution::Config& config, const ModelChoice& model, const ServiceOptions& options) {
  const execution::KvMode kv_mode = options.kv_mode_of(model);
  accel::BackendOptions backend = options.backend;
  backend.precision = options.precision_of(model);
  models::Checkpoint no_data;
  models::Blueprint blueprint = models::read_blueprint(config, no_data);
  const ModelKind kind = kind_of(blueprint);
  const models::Footprint footprint = models::footprint_of(std::move(blueprint), backend, kv_mode, model.context);
  check_model_table(model, kind, footprint);
  const std::uint64_t vocabulary = config.find(execution::Field::vocabulary).value_or(kUsualVocabulary);
  const int threads = options.backend.chosen_threads();
  return {.name = model.name,
          .kind = kind,
          .weights = footprint.weights,
          .scratch = footprint.scratch + threads * vocabulary * kSamplerBytesPerToken,
          .device = footprint.device,
          .tokenizer = vocabulary * kTokenizerBytesPerToken,
          .block_bytes = footprint.block_bytes,
          .cross_blocks = footprint.cross_blocks,
          .context = footprint.context,
          .reserves_whole_context = footprint.reserves_whole_context,
          .activation = reserve_for(config, footprint.context, kv_mode)};
}

std::vector<ModelNeeds> needs_of_all(const ServiceOptions& options) {
  std::vector<ModelNeeds> needs;
  needs.reserve(options.models.size());
  for (const ModelChoice& model : options.models)
    needs.push_back(needs_of(read_model_config(model.source), model, options));
  return needs;
}

}  // namespace quire::runtime
