#pragma once

#include <memory>

#include "models/blueprint.h"
#include "runtime/memory/memory_plan.h"
#include "runtime/model_runner.h"
#include "runtime/served_model.h"
#include "runtime/sources/model_source.h"

namespace quire::runtime {

// Destroying it frees all that the model holds.
struct LoadedModel {
  std::unique_ptr<accel::Backend> backend;  // holds its weights' memory
  std::unique_ptr<LoadedModel> draft;       // a text model's, if it has one
  std::unique_ptr<ModelRunner> runner;
  std::shared_ptr<const ServedModel> served;  // of the type that its kind names
  std::string identity;                       // as in batch::EngineModel

  // This must outlive the engine's use of it.
  batch::EngineModel for_engine() const {
    return {.name = served->name,
            .traits = runner->traits(),
            .runner = runner.get(),
            .stores = runner->stores(),
            .context = served->context,
            .identity = identity};
  }
};

// Fetches, checks, calibrates and packs one model. `index` is to be the engine's number for it.
LoadedModel load_model(accel::Backend& shared_backend, const ModelChoice& choice, const ServiceOptions& options,
                       const ModelNeeds& needs, int index);

ModelKind kind_of(const models::Blueprint& blueprint);

// What the loader of one kind is given.
struct Loading {
  const ModelChoice& choice;
  const ModelSource& source;
  const models::Checkpoint& checkpoint;
  accel::Backend& backend;
  models::PackedCache& cache;
  execution::KvMode kv_mode;
  ServedModel served;  // all but `vocabulary`

  // Sets the vocabulary, and refuses a tokenizer that belongs to a larger one.
  void set_vocabulary(int size);
  // Ordinary text for calibration, as this model's tokens.
  Tokens calibration_passage() const;
  // Calibrates and packs a kind's decoder and head, and sets the vocabulary.
  models::LanguageModel load(models::LanguageModelSpec spec);
};

// One pair for each alternative of Blueprint. The second is in that kind's folder, and leaves `backend` to the caller.
constexpr ModelKind kind_of_spec(const models::LanguageModelSpec& /*spec*/) { return ModelKind::text; }
LoadedModel load_kind(Loading& loading, models::LanguageModelSpec spec);

constexpr ModelKind kind_of_spec(const models::WhisperSpec& /*spec*/) { return ModelKind::asr; }
LoadedModel load_kind(Loading& loading, models::WhisperSpec spec);

constexpr ModelKind kind_of_spec(const models::ParakeetSpec& /*spec*/) { return ModelKind::asr; }
LoadedModel load_kind(Loading& loading, models::ParakeetSpec spec);

inline ModelKind kind_of_spec(const models::TextEncoderSpec& spec) {
  return spec.is_cross_encoder() ? ModelKind::rerank : ModelKind::embedding;
}
LoadedModel load_kind(Loading& loading, models::TextEncoderSpec spec);

constexpr ModelKind kind_of_spec(const models::LastTokenSpec& /*spec*/) { return ModelKind::embedding; }
LoadedModel load_kind(Loading& loading, models::LastTokenSpec spec);

constexpr ModelKind kind_of_spec(const models::VitsSpec& /*spec*/) { return ModelKind::voice; }
LoadedModel load_kind(Loading& loading, models::VitsSpec spec);

}  // namespace quire::runtime
