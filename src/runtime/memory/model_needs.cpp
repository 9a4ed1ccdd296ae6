#include "runtime/memory/model_needs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "execution/estimate/estimate.h"
#include "execution/language_config.h"
#include "models/footprint.h"
#include "models/weights/number_type.h"
#include "runtime/loader.h"

namespace quire::runtime {
namespace {

// With a margin: by /proc/PID/status, a loaded tokenizer takes about 100 bytes for each token.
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
  constexpr std::array kKeysOfEveryKind{"source", "name", "aliases", "pinned", "precision", "kv-cache-mode"};
  for (const auto& [key, origin] : model.origins) {
    if (std::ranges::count(kKeysOfEveryKind, key) > 0) continue;
    const ModelKind wanted = key == "language" ? ModelKind::asr : ModelKind::text;
    if (wanted == kind || (key == "context" && kind != ModelKind::asr && kind != ModelKind::voice)) continue;
    fail(Fault::usage, "{}: is for a {} model, and {} is not one", origin, name_of(wanted), model.name);
  }
  if (model.context && *model.context > footprint.context) {
    fail(Fault::usage, "{}: {} is above the {} tokens that {} takes", model.origins.at("context"), *model.context,
         footprint.context, model.name);
  }
}

void check_backend_runs(const execution::Config& config, const models::Blueprint& blueprint,
                        const accel::BackendOptions& backend) {
  const auto* pooled = std::get_if<models::LastTokenSpec>(&blueprint);
  const auto* text = pooled != nullptr ? &pooled->model : std::get_if<models::LanguageModelSpec>(&blueprint);
  if (text == nullptr || text->decoder.experts() == nullptr || accel::make_meter(backend)->runs_experts()) return;
  reject("{}: --backend {} does not run mixtures of experts, such as this {} model; use --backend cpu", config.origin(),
         name_of(backend.kind), config.text("model_type").value_or(""));
}

std::string weight_format_of(const ModelOutline& outline, execution::Precision precision) {
  std::set<std::string> kept;
  std::set<std::string> decoded;
  for (const auto& [name, tensor] : outline.tensors.value_or(execution::TensorInfos())) {
    const std::optional<models::NumberType> type = models::NumberType::named(tensor.dtype);
    if (type && type->is_quantized()) (type->grid() ? kept : decoded).insert(tensor.dtype);
  }
  if (!is_integer(precision) || (kept.empty() && decoded.empty())) return std::string(name_of(precision));
  std::vector<std::string> parts;
  if (!kept.empty()) parts.push_back(fmt::format("{} as stored", fmt::join(kept, ", ")));
  if (!decoded.empty()) parts.push_back(fmt::format("{} decoded to int8", fmt::join(decoded, ", ")));
  return fmt::format("{}", fmt::join(parts, "; "));
}

// A quantised file runs as it is stored unless a precision is asked for, also on a backend whose default is floats.
execution::Precision wanted_precision(const ModelOutline& outline, const ModelChoice& model,
                                      const ServiceOptions& options) {
  const auto is_quantized = [](const auto& tensor) {
    const std::optional<models::NumberType> type = models::NumberType::named(tensor.second.dtype);
    return type && type->is_quantized();
  };
  const execution::Precision usual = options.precision_of(model);
  if (is_integer(usual) || model.precision || options.asked_precision || !outline.tensors) return usual;
  return std::ranges::any_of(*outline.tensors, is_quantized) ? execution::Precision::int8 : usual;
}

// Each of the model's blocks has the draft's K and V too.
void add_draft(ModelNeeds& needs, const std::string& source, const ModelChoice& model, const ServiceOptions& options) {
  const ModelNeeds draft = needs_of(read_model_outline(source), draft_choice_of(model), options);
  if (draft.kind != ModelKind::text) fail(Fault::usage, "{} cannot be a draft: it is not a text model", source);
  if (draft.cache.state_bytes > 0)
    fail(Fault::usage, "{} cannot be a draft: its recurrent state cannot go back on a wrong guess", source);
  needs.draft_weights = draft.weights;
  needs.weights += draft.weights;
  needs.scratch += draft.scratch;
  needs.device += draft.device;
  needs.cache.block_bytes += draft.cache.block_bytes + draft.cache.window_block_bytes;
}

}  // namespace

ModelNeeds needs_of(const ModelOutline& outline, const ModelChoice& model, const ServiceOptions& options) {
  const execution::Config config = execution::language_config(outline.config);
  const execution::KvMode kv_mode = options.kv_mode_of(model);
  accel::BackendOptions backend = options.backend;
  models::Blueprint blueprint = outline.blueprint();
  backend.precision = models::precision_for(blueprint, wanted_precision(outline, model, options));
  const ModelKind kind = kind_of(blueprint);
  check_backend_runs(config, blueprint, backend);
  const auto* voice = std::get_if<models::VitsSpec>(&blueprint);
  const std::string language = voice != nullptr ? voice->settings.language : "";
  const models::Footprint footprint = models::footprint_of(std::move(blueprint), backend, kv_mode, model.context);
  check_model_table(model, kind, footprint);
  const std::uint64_t vocabulary = config.find(execution::Field::vocabulary).value_or(kUsualVocabulary);
  const bool samples = kind == ModelKind::text || kind == ModelKind::asr;
  const int sampling_threads = samples ? options.backend.chosen_threads() : 0;
  ModelNeeds needs{.name = model.name,
                   .kind = kind,
                   .weights = footprint.weights,
                   .scratch = footprint.scratch + sampling_threads * vocabulary * kSamplerBytesPerToken,
                   .device = footprint.device,
                   .tokenizer = vocabulary * kTokenizerBytesPerToken,
                   .cache = footprint.cache,
                   .context = footprint.context,
                   .reserves_whole_context = footprint.reserves_whole_context,
                   .activation = reserve_for(outline.config, footprint.context, kv_mode),
                   .precision = backend.precision,
                   .weight_format = weight_format_of(outline, backend.precision),
                   .language = language};
  if (model.draft && options.speculation) add_draft(needs, *model.draft, model, options);
  return needs;
}

void assign_draft(ServiceOptions& options) {
  if (!options.draft) return;
  if (!options.speculation) fail(Fault::usage, "--draft cannot be used with --speculation off");
  for (ModelChoice& model : options.models) {
    if (kind_of(read_model_outline(model.source).blueprint()) != ModelKind::text) continue;
    if (!model.draft) model.draft = options.draft;
    return;
  }
  fail(Fault::usage, "--draft needs a text model to draft for");
}

std::vector<ModelNeeds> needs_of_all(const ServiceOptions& options) {
  std::vector<ModelNeeds> needs;
  needs.reserve(options.models.size());
  for (const ModelChoice& model : options.models)
    needs.push_back(needs_of(read_model_outline(model.source), model, options));
  return needs;
}

}  // namespace quire::runtime
