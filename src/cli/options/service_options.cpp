#include "cli/options/service_options.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/options/board_options.h"
#include "hub/settings.h"
#include "runtime/memory/kv_budget.h"
#include "runtime/memory/model_needs.h"
#include "runtime/service.h"

namespace quire::cli {
namespace {

template <typename Value>
std::vector<std::pair<std::string_view, Value>> by_name(std::initializer_list<Value> values) {
  std::vector<std::pair<std::string_view, Value>> choices;
  for (const Value value : values) choices.emplace_back(name_of(value), value);
  return choices;
}

Setter isa_into(std::optional<accel::Isa>& target) {
  using enum accel::Isa;
  std::vector<std::pair<std::string_view, std::optional<accel::Isa>>> choices{{"auto", std::nullopt}};
  for (const auto& [name, isa] : by_name({portable, avx2, avx512, amx, neon})) choices.emplace_back(name, isa);
  return choice_into(target, std::move(choices));
}

// By default glibc keeps up to eight heaps a core, each at its own peak, and stops mapping large blocks once one has
// been freed. Resident memory would then creep up under a varied load.
void keep_heap_flat() {
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, kMiB);
  mallopt(M_TRIM_THRESHOLD, 2 * kMiB);
}

// Only `serve` lets a request choose its model. The other commands take the first of each kind, but
// for voices, which go by language.
void warn_of_unused_models(const runtime::Service& service) {
  for (const auto& model : service.loaded()) {
    const runtime::ServedModel& first = service.model("", model->kind);
    if (first.index != model->index && model->kind != runtime::ModelKind::voice)
      spdlog::warn("{} is not used: this command takes {}, which comes first", model->name, first.name);
  }
}

}  // namespace

runtime::ModelChoice parse_model_choice(const std::string& text) {
  std::error_code ignored;
  const std::size_t equals = text.find('=');
  const bool named = equals != std::string::npos && !std::filesystem::exists(text, ignored);
  runtime::ModelChoice model{named ? text.substr(0, equals) : text, named ? text.substr(equals + 1) : text};
  if (model.name.empty() || model.source.empty()) reject("'{}' is not a hub id, a folder or NAME=SOURCE", text);
  return model;
}

Setter precision_into(std::optional<execution::Precision>& target) {
  using enum execution::Precision;
  return choice_into(target, by_name({int4, int8, fp16, fp32}));
}

Setter threads_into(std::optional<int>& target) { return integer_into(target, 1, 1024); }

Setter kv_mode_into(std::optional<execution::KvMode>& target) {
  using enum execution::KvMode;
  return choice_into(target, by_name({fp16, fp32, int8, turbo4}));
}

void add_model_options(Options& options, std::vector<runtime::ModelChoice>& models) {
  const auto add = [&models](const std::string& text) { models.push_back(parse_model_choice(text)); };
  options
      .list("model", "MODEL",
            "A hub id, a folder, FILE.gguf, FILE.onnx or OWNER/NAME:TAG, optionally as NAME=SOURCE; may be repeated",
            add)
      .letter = 'm';
  options.take_model_table = [&models](runtime::ModelChoice model) { models.push_back(std::move(model)); };
}

void add_backend_options(Options& options, runtime::ServiceOptions& service) {
  accel::BackendOptions& backend = service.backend;
  options.value("precision", "NAME",
                "Of the weights: int8 (default; fp16 on the board), int4, fp16 or fp32. A quantised file runs as "
                "stored at the first two",
                precision_into(service.asked_precision));
  options.value("kv-cache-mode", "NAME",
                "fp16 (default; fp32 at fp32 precision and on the board), fp32, int8 or turbo4",
                kv_mode_into(service.kv_mode));
  options.value("threads", "N", "Compute threads (default: every usable processor)", threads_into(backend.threads));
  options.value("isa", "NAME", "auto (default), portable, avx2, avx512, amx or neon", isa_into(backend.isa));
  options.value("weight-cache", "SIZE", "Packed weights kept on disk for a quick start (default 20GiB; 0 keeps none)",
                size_into(service.weight_cache));
  add_board_options(options, backend);
}

void add_pool_options(Options& options, runtime::ServiceOptions& service) {
  options.value("memory-limit", "SIZE", "Most resident memory for the whole process", size_into(service.memory_limit));
  options.value("kv-budget", "SIZE", "The KV cache of all models: auto (default), none or a size",
                [&service](const std::string& text) { service.kv_budget = runtime::parse_kv_budget(text); });
  options.value("prefix-cache", "SIZE", "Most KV kept for later prompts (default 1GiB)",
                size_into(service.prefix_cache));
}

void add_spool_option(Options& options, runtime::ServiceOptions& service) {
  options.value("max-spool", "SIZE", "Uploads and unread replies in the temporary folder, in all (default 16GiB)",
                size_into(service.max_spool));
}

void add_speculation_options(Options& options, runtime::ServiceOptions& service) {
  options.value("speculation", "NAME", "auto (default) or off: guess tokens ahead, which changes no reply",
                choice_into<bool>(service.speculation, {{"auto", true}, {"off", false}}));
  options.value("draft", "MODEL", "A small model that guesses for the first text model", text_into(service.draft));
}

void add_service_options(Options& options, runtime::ServiceOptions& service) {
  add_model_options(options, service.models);
  add_backend_options(options, service);
  add_pool_options(options, service);
  add_speculation_options(options, service);
}

runtime::ModelChoice default_model(const runtime::ServiceOptions& options, const std::string& source) {
  return parse_model_choice(default_for_backend(options.backend, source));
}

void complete_service_options(runtime::ServiceOptions& options, const std::vector<std::string>& defaults) {
  if (options.models.empty() && !options.on_demand) {
    for (const std::string& source : defaults) options.models.push_back(default_model(options, source));
  }
  options.backend.precision = options.asked_precision.value_or(options.backend.precision);
  complete_board_options(options);
  std::set<std::string> names;
  const auto claim = [&](const std::string& name) {
    if (!names.insert(name).second) fail(Fault::usage, "the model name '{}' is given twice: use NAME=SOURCE", name);
  };
  for (const runtime::ModelChoice& model : options.models) {
    claim(model.name);
    std::ranges::for_each(model.aliases, claim);
  }
  if (options.memory_limit && options.kv_budget.kind == runtime::KvBudget::Kind::none) {
    fail(Fault::usage, "--kv-budget none cannot be used with --memory-limit, which must cap the KV cache");
  }
  options.weight_cache_folder = hub::Settings::from_environment().user_caches / "quire";
  runtime::assign_draft(options);
}

std::unique_ptr<runtime::Service> load_service(runtime::ServiceOptions options,
                                               const std::vector<std::string>& defaults) {
  complete_service_options(options, defaults);
  keep_heap_flat();
  auto service = std::make_unique<runtime::Service>(options);
  malloc_trim(0);
  if (!defaults.empty()) warn_of_unused_models(*service);
  return service;
}

}  // namespace quire::cli
