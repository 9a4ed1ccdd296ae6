#include "runtime/service.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>

#include "audio/codec/header_memory.h"
#include "base/host.h"
#include "hub/hub.h"
#include "runtime/job_queue.h"
#include "runtime/memory/model_needs.h"
#include "runtime/model_runner.h"
#include "runtime/openai_model_names.h"
#include "runtime/text/text_format.h"
#include "runtime/vad_model.h"
#include "runtime/whisper/whisper_format.h"

namespace quire::runtime {
namespace {

// Several even on one core, so that a huge prompt or recording leaves a worker for the others.
constexpr int kPreparingThreads = 4;
// Published tokenizers may add a few tokens, such as a pad, that their model lacks.
constexpr int kMostSpareTokens = 256;

// From the configs alone, so that what cannot fit or run is refused before it is downloaded.
MemoryPlan plan_memory(const ServiceOptions& options) {
  std::vector<ModelNeeds> needs;
  for (const ModelChoice& model : options.models)
    needs.push_back(needs_of(read_model_config(model.source), model, options));
  MemoryPlan plan(std::move(needs), options, available_memory());
  if (const std::optional<std::string> refusal = plan.refusal(options.kv_budget)) reject("{}", *refusal);
  return plan;
}

std::string_view kind_name(ModelKind kind) { return kind == ModelKind::text ? "text" : "speech"; }

}  // namespace

struct Service::Parts {
  explicit Parts(const ServiceOptions& options)
      : plan(plan_memory(options)), isa(options.backend.isa), backend(accel::make_backend(options.backend)) {
    audio::limit_allocations(plan.request_allowance);
    plan.open_accounts(*ledger);
  }

  void load(const ModelChoice& choice, execution::Precision precision, execution::KvMode mode);
  std::optional<Bytes> adopt_budget(KvBudget budget);

  const MemoryPlan plan;
  const std::optional<accel::Isa> isa;
  const std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>();
  Lease models_lease{ledger, Account::models};
  std::unique_ptr<accel::Backend> backend;
  std::vector<ServedModel> models;
  std::vector<std::unique_ptr<ModelRunner>> runners;
  std::atomic<bool> failed_open = false;
  std::optional<batch::Engine> engine;
  JobQueue jobs{kPreparingThreads};
};

void Service::Parts::load(const ModelChoice& choice, execution::Precision precision, execution::KvMode mode) {
  const std::filesystem::path folder = hub::resolve(choice.source);
  const text::Tokenizer tokenizer = text::Tokenizer::load(folder);
  const models::Model& loaded =
      runners.emplace_back(std::make_unique<ModelRunner>(backend->at_precision(precision), folder, mode, tokenizer))
          ->model();
  const ModelNeeds& needs = plan.models[models.size()];
  ServedModel model{.index = static_cast<int>(models.size()),
                    .kind = loaded.encoder ? ModelKind::asr : ModelKind::text,
                    .name = choice.name,
                    .aliases = choice.aliases,
                    .unlisted_name = choice.unlisted_name,
                    .defaults = choice.defaults,
                    .folder = folder,
                    .context = needs.context,
                    .vocabulary = loaded.vocabulary.size(),
                    .weight_bytes = needs.weights,
                    .scratch_bytes = needs.scratch,
                    .device_bytes = needs.board,
                    .tokenizer = tokenizer};
  if (tokenizer.size() > model.vocabulary + kMostSpareTokens) {
    reject("{}/tokenizer.json belongs to another model: it has {} tokens, and this one {}", folder.native(),
           tokenizer.size(), model.vocabulary);
  }
  if (loaded.encoder) {
    try {
      model.speech = std::make_shared<WhisperFormat>(folder, tokenizer, loaded.encoder->mel_bins(), model.vocabulary,
                                                     loaded.decoder.kv_layout(), choice.defaults.language);
    } catch (const Error& error) {
      if (error.fault() != Fault::usage) throw;
      fail(Fault::usage, "{}: {}", choice.origins.at("language"), error.what());
    }
  } else {
    model.text = std::make_shared<TextFormat>(folder, tokenizer, model.vocabulary);
  }
  models.push_back(std::move(model));
  // Parsing a tokenizer leaves many small holes in the heap.
  malloc_trim(0);
}

std::optional<Bytes> Service::Parts::adopt_budget(KvBudget budget) {
  const PoolCap cap = plan.cap_for(budget);
  if (cap.failed_open) {
    spdlog::warn("the KV pool has no cap, because {}; --kv-budget SIZE gives it one", cap.basis);
  } else if (budget.kind == KvBudget::Kind::fixed && cap.bytes < budget.bytes) {
    spdlog::warn("the KV budget of {} is cut to {}, {}", format_bytes(budget.bytes),
                 format_bytes(cap.bytes.value_or(0)), cap.basis);
  } else if (budget.kind != KvBudget::Kind::automatic) {
    spdlog::info("KV budget: {}{}", cap.bytes ? format_bytes(*cap.bytes) + ", " : "", cap.basis);
  }
  for (const ModelNeeds& model : plan.models) {
    if (!cap.bytes || *cap.bytes >= model.least_pool()) continue;
    spdlog::warn("a KV budget of {} is too small for {}, where an ordinary request needs {}", format_bytes(*cap.bytes),
                 model.name, format_bytes(model.least_pool()));
  }
  failed_open = cap.failed_open;
  models_lease.record(plan.held() + plan.synthesisers + cap.bytes.value_or(0));
  return cap.bytes;
}

Service::Service(const ServiceOptions& options) : parts_(std::make_unique<Parts>(options)) {
  std::vector<batch::EngineModel> engine_models;
  for (const ModelChoice& choice : options.models) {
    parts_->load(choice, options.precision_of(choice), options.kv_mode_of(choice));
    ModelRunner& runner = *parts_->runners.back();
    engine_models.push_back({choice.name, runner.shape(), &runner, parts_->models.back().context});
  }
  parts_->backend->finish();
  parts_->engine.emplace(std::move(engine_models), batch::EngineOptions{parts_->adopt_budget(options.kv_budget),
                                                                        options.prefix_cache, options.max_queue});
}

// Groups that the engine fails may post jobs, which must find the queue and the engine still there.
Service::~Service() { parts_->engine->stop(); }

std::span<const ServedModel> Service::models() const { return parts_->models; }

const ServedModel& Service::model(std::string_view name, ModelKind kind) const {
  std::vector<std::string_view> fitting;
  for (const ServedModel& model : parts_->models) {
    if (model.kind == kind) fitting.push_back(model.name);
    if (!model.answers_to(name)) continue;
    if (model.kind == kind) return model;
    throw Error(
        Fault::invalid,
        fmt::format("{} is a {} model, and this needs a {} model", name, kind_name(model.kind), kind_name(kind)),
        "model");
  }
  if (!fitting.empty() && (name.empty() || is_openai_recognition_name(name)))
    return *std::ranges::find(parts_->models, kind, &ServedModel::kind);
  const std::string message = fitting.empty()
                                  ? fmt::format("no {} model is loaded", kind_name(kind))
                                  : fmt::format("the model \"{:.200}\" is not loaded; the {} models are: {}", name,
                                                kind_name(kind), fmt::join(fitting, ", "));
  throw Error(Fault::not_found, message, "model", "model_not_found");
}

audio::VadModel Service::vad_model() const { return runtime::vad_model(parts_->isa); }

batch::Engine& Service::engine() { return *parts_->engine; }

void Service::resize_pool(KvBudget budget) { parts_->engine->set_budget(parts_->adopt_budget(budget)); }

bool Service::budget_failed_open() const { return parts_->failed_open; }

std::optional<Bytes> Service::memory_limit() const { return parts_->plan.limit; }

std::optional<accel::DeviceUsage> Service::device_usage() const { return parts_->backend->device_usage(); }

Bytes Service::request_allowance() const { return parts_->plan.request_allowance; }

const std::shared_ptr<Ledger>& Service::ledger() const { return parts_->ledger; }

void Service::post(std::function<void()> job, bool is_long) { parts_->jobs.post(std::move(job), is_long); }

}  // namespace quire::runtime
