#include "runtime/loader.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/host.h"
#include "base/progress.h"
#include "models/weight_count.h"
#include "runtime/memory/model_needs.h"
#include "runtime/text/text_runner.h"

namespace quire::runtime {
namespace {

// Ordinary text for int8 calibration. Any change to it changes the bits of every int8 model.
constexpr std::string_view kCalibrationPassage =
    "The ferry left at seven, as it does on most days. \"Is there a later one?\" she asked. He checked the board, "
    "which listed 3 more crossings, and said that the last would sail at 9:45 if the weather held. Most of the "
    "island's people work on the mainland, so a storm changes everything.";

// Published tokenizers may add a few tokens, such as a pad, that their model lacks.
constexpr int kMostSpareTokens = 256;

// Raise it when the layout of packed weights changes. A new build of the program counts as a change too.
constexpr int kPackedFormatVersion = 2;

// Floats are as quick to pack as to read back, and a device gives no view of what it has packed.
models::PackedCache packed_cache_for(const ModelSource& source, const models::Checkpoint& checkpoint,
                                     const text::Tokenizer& tokenizer, accel::Backend& backend,
                                     execution::KvMode kv_mode, const ServiceOptions& options, Bytes bytes,
                                     bool may_restore) {
  if (options.weight_cache_folder.empty() || !is_integer(backend.precision()) || backend.device_usage()) return {};
  const accel::Isa isa = options.backend.chosen_isa();
  const std::string name = fmt::format("{}\n{} {} {}", weakly_canonical(source.path()).native(),
                                       name_of(backend.precision()), name_of(isa), name_of(kv_mode));
  // These modules decide which layers there are, and how much of the passage is run.
  const models::SentenceModules modules = source.sentence_modules();
  const std::string key = fmt::format(
      "quire packed weights {}\n{}\n{}\n{} {} {}\n{}\n{}\n{}\n", kPackedFormatVersion, program_identity(), name,
      modules.poolings.size(), modules.dense.size(), modules.max_tokens.value_or(0), checkpoint.identity(),
      source.config().json().dump(), fmt::join(tokenizer.encode(kCalibrationPassage), " "));
  return {{.path = options.weight_cache_folder, .limit = options.weight_cache},
          name,
          key,
          bytes,
          may_restore,
          backend.threads()};
}

// All that the bits of a model's K and V depend on, beside the tokens.
std::string identity_of(const ModelSource& source, const models::Checkpoint& checkpoint,
                        const text::Tokenizer& tokenizer, const ModelNeeds& needs, execution::KvMode kv_mode,
                        const accel::BackendOptions& backend) {
  return fmt::format("{}\n{} {} {} {} {} {}\n{}\n{}\n{}", program_identity(), name_of(backend.kind),
                     name_of(backend.chosen_isa()), name_of(needs.precision), name_of(kv_mode), name_of(needs.kind),
                     needs.context, checkpoint.identity(), source.config().json().dump(),
                     fmt::join(tokenizer.encode(kCalibrationPassage), " "));
}

LoadedModel load_once(accel::Backend& shared_backend, const ModelChoice& choice, const ServiceOptions& options,
                      const ModelNeeds& needs, int index, bool may_restore) {
  const std::unique_ptr<ModelSource> source = open_model_source(choice.source);
  const text::Tokenizer tokenizer = source->tokenizer();
  const execution::KvMode kv_mode = options.kv_mode_of(choice);
  const Bytes own_weights = needs.weights - needs.draft_weights;
  std::unique_ptr<accel::Backend> backend = shared_backend.for_model(needs.precision, own_weights);
  models::Checkpoint checkpoint(source->path().string(), source->tensors(backend->math()), *backend);
  models::Blueprint blueprint = models::read_blueprint(source->config(), checkpoint, source->sentence_modules());
  if (kind_of(blueprint) != needs.kind) {
    reject("the files that were fetched for {} have changed its kind from {} to {}: load it again", choice.name,
           name_of(needs.kind), name_of(kind_of(blueprint)));
  }
  models::PackedCache cache =
      packed_cache_for(*source, checkpoint, tokenizer, *backend, kv_mode, options, own_weights, may_restore);

  const std::string identity = identity_of(*source, checkpoint, tokenizer, needs, kv_mode, options.backend);

  Progress progress(
      {.label = "loading " + choice.name, .total = cache.restores() ? own_weights : models::count_weights(blueprint)});
  Loading loading{.choice = choice,
                  .source = *source,
                  .checkpoint = checkpoint,
                  .backend = *backend,
                  .cache = cache,
                  .kv_mode = kv_mode,
                  .served = {.index = index,
                             .kind = kind_of(blueprint),
                             .name = choice.name,
                             .defaults = choice.defaults,
                             .path = source->path(),
                             .context = needs.context,
                             .weight_bytes = needs.weights,
                             .scratch_bytes = needs.scratch,
                             .device_bytes = needs.device,
                             .tokenizer = tokenizer,
                             .speculates = options.speculation}};
  LoadedModel loaded = std::visit([&](auto& spec) { return load_kind(loading, std::move(spec)); }, blueprint);
  loaded.backend = std::move(backend);
  loaded.identity = identity;
  cache.commit();
  spdlog::debug("{}: {} weights, {}", choice.name, needs.weight_format,
                cache.restores() ? "restored from the cache" : "packed");
  return loaded;
}

}  // namespace

ModelKind kind_of(const models::Blueprint& blueprint) {
  return std::visit([](const auto& spec) { return kind_of_spec(spec); }, blueprint);
}

void Loading::set_vocabulary(int size) {
  served.vocabulary = size;
  if (served.tokenizer.size() > served.vocabulary + kMostSpareTokens) {
    reject("{}/tokenizer.json belongs to another model: it has {} tokens, and this one {}", source.path().native(),
           served.tokenizer.size(), served.vocabulary);
  }
}

Tokens Loading::calibration_passage() const { return served.tokenizer.encode(kCalibrationPassage); }

models::LanguageModel Loading::load(models::LanguageModelSpec spec) {
  set_vocabulary(spec.lm_head.rows);
  return models::calibrate_and_pack(backend, std::move(spec), kv_mode, calibration_passage(), cache);
}

LoadedModel load_model(accel::Backend& shared_backend, const ModelChoice& choice, const ServiceOptions& options,
                       const ModelNeeds& needs, int index) {
  if (needs.precision != options.precision_of(choice) && options.precision_of(choice) == execution::Precision::int4 &&
      needs.kind != ModelKind::voice) {
    spdlog::info("{} runs at {}, since it would make more errors at {}", choice.name, name_of(needs.precision),
                 name_of(options.precision_of(choice)));
  }
  LoadedModel loaded;
  try {
    loaded = load_once(shared_backend, choice, options, needs, index, /*may_restore=*/true);
  } catch (const models::DamagedCacheEntry& damage) {
    spdlog::warn("{}; packing the weights again", damage.what());
    loaded = load_once(shared_backend, choice, options, needs, index, /*may_restore=*/false);
  }
  if (needs.draft_weights == 0) return loaded;
  const ModelChoice draft = draft_choice_of(choice);
  const ModelNeeds draft_needs = needs_of(read_model_outline(draft.source), draft, options);
  attach_draft(loaded, load_model(shared_backend, draft, options, draft_needs, index));
  return loaded;
}

}  // namespace quire::runtime
