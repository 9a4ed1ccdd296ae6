#include "cli/inspection/inspection.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/host.h"
#include "execution/language_config.h"
#include "execution/safetensors_header.h"
#include "hub/gguf_files.h"
#include "hub/hub.h"
#include "hub/voice_files.h"
#include "runtime/memory/model_needs.h"
#include "runtime/sources/model_source.h"

namespace quire::cli {
namespace {

bool is_bare_config(const std::string& source) {
  const std::filesystem::path extension = std::filesystem::path(source).extension();
  return !std::filesystem::is_directory(source) && !hub::GgufFiles::are_named_by(source) &&
         (extension == ".json" || (extension.empty() && std::filesystem::exists(source)));
}

std::vector<execution::TensorInfo> tensors_in(hub::Reader& reader, const std::string& file) {
  const std::string origin = reader.origin_of(file);
  const auto first_bytes = [&](Bytes count) {
    std::optional<hub::FileStart> start = reader.read_start(file, count);
    if (!start) fail(Fault::not_found, "{} is missing", origin);
    if (start->bytes.size() < count) reject("{} is cut short: it has only {} bytes", origin, start->bytes.size());
    return std::move(*start);
  };
  constexpr Bytes kPrefix = execution::kSafetensorsPrefixBytes;
  const hub::FileStart head =
      first_bytes(kPrefix + execution::safetensors_header_bytes(first_bytes(kPrefix).bytes, origin));
  std::vector<execution::TensorInfo> tensors;
  for (auto& [name, tensor] :
       execution::parse_safetensors_header(std::string_view(head.bytes).substr(kPrefix), head.file_bytes, origin)) {
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

execution::Derived<Bytes> read_weights(const std::string& source, const runtime::ModelOutline& outline,
                                       std::optional<execution::Precision> precision) {
  if (outline.tensors) {
    std::vector<execution::TensorInfo> tensors;
    for (const auto& [name, tensor] : *outline.tensors) tensors.push_back(tensor);
    return execution::weights_of(tensors, precision, hub::names_a_voice(source) ? "ONNX" : "GGUF");
  }
  if (is_bare_config(source)) return {std::nullopt, "a bare config has no safetensors: give the folder or the hub id"};
  try {
    hub::Reader reader(source);
    std::vector<execution::TensorInfo> tensors;
    for (const std::string& file : reader.weight_files())
      std::ranges::move(tensors_in(reader, file), std::back_inserter(tensors));
    return execution::weights_of(tensors, precision);
  } catch (const Error& error) {
    return {std::nullopt, error.what()};
  }
}

InspectedModel inspect_model(const runtime::ModelChoice& choice, const runtime::ServiceOptions& options,
                             execution::Workload workload) {
  const runtime::ModelOutline outline = read_inspected_outline(choice.source);
  const execution::Config& config = outline.config;
  workload.kv_mode = options.kv_mode_of(choice);
  if (choice.context) workload.context = std::min<std::uint64_t>(workload.context, *choice.context);
  std::optional<execution::Precision> precision = choice.precision ? choice.precision : options.asked_precision;
  // Only a backend whose default is floats has its default counted, and not for a file that has its own formats.
  if (!precision && !is_integer(options.backend.precision) && !outline.tensors) precision = options.backend.precision;
  InspectedModel model{choice.name, workload, precision,
                       execution::language_config(config).find(execution::Field::context),
                       execution::estimate_memory(config, read_weights(choice.source, outline, precision), workload)};
  try {
    model.needs.value = runtime::needs_of(outline, choice, options);
    if (is_bare_config(choice.source)) return model;
    if (!model.estimate.weights.value) reject("{}", model.estimate.weights.basis);
    runtime::check_tokenizer(choice.source);
  } catch (const Error& error) {
    if (error.fault() == Fault::usage) throw;
    model.obstacle = error.what();
    if (!model.needs.value) model.needs.basis = error.what();
  }
  return model;
}

void add_advice(Inspection& inspection) {
  const bool on_device =
      inspection.served && inspection.served->plan.device && inspection.served->plan.device->pool.holds_kv;
  for (InspectedModel& model : inspection.models) {
    const execution::Estimate& estimate = model.estimate;
    if (!estimate.geometry.value) continue;
    std::optional<Bytes> room = inspection.available.value;
    // Where quire runs the model, the room is its pool: the weights as stored would leave far less.
    if (model.needs.value && inspection.served && inspection.served->pool.bytes) {
      room = inspection.served->pool.bytes;
    } else if (room) {
      const Bytes others = inspection.known_total() - estimate.known_total;
      room = execution::automatic_kv_budget(*room, others + estimate.activation.value.value_or(0),
                                            estimate.weights.value.value_or(0));
    }
    if (room) room = *room - std::min(*room, estimate.state);
    execution::Workload workload = model.workload;
    if (model.needs.value) workload.context = std::min<std::uint64_t>(workload.context, model.needs.value->context);
    model.advice = execution::advise_kv_mode(*estimate.geometry.value, workload, room, /*only_floats=*/on_device);
    if (workload.context < model.workload.context) {
      model.advice->reason += fmt::format(" (for the {} tokens that the model takes)", workload.context);
    }
  }
}

}  // namespace

std::optional<Bytes> ServedPart::resident_with_full_pool() const {
  return pool.bytes ? std::optional(plan.held() + plan.pool_in_host_memory(*pool.bytes)) : std::nullopt;
}

std::optional<std::uint64_t> ServedPart::tokens(const runtime::ModelNeeds& model) const {
  if (!pool.bytes || model.least_pool() == 0) return std::nullopt;
  // What an encoder's blocks take depends on the count of requests, and not of tokens.
  execution::CacheShape shape = model.cache;
  shape.cross_blocks = 0;
  return shape.tokens_within(*pool.bytes);
}

std::optional<std::uint64_t> ServedPart::requests(const runtime::ModelNeeds& model, std::uint64_t tokens_each) const {
  if (!pool.bytes || model.least_pool() == 0) return std::nullopt;
  return *pool.bytes / model.request_bytes(tokens_each);
}

std::uint64_t ServedPart::longest_sequence(const runtime::ModelNeeds& model) const {
  return model.cache.longest_sequence(model.context, pool.bytes);
}

Bytes Inspection::known_total() const {
  Bytes total = 0;
  for (const InspectedModel& model : models) total += model.estimate.known_total;
  return total;
}

bool Inspection::complete() const {
  return std::ranges::all_of(models, [](const InspectedModel& model) { return model.estimate.complete(); });
}

runtime::ModelOutline read_inspected_outline(const std::string& source) {
  if (is_bare_config(source)) return {.config = execution::Config::read(source)};
  return runtime::read_model_outline(source);
}

Inspection inspect_models(const runtime::ServiceOptions& options, execution::Workload workload) {
  Inspection inspection;
  std::vector<runtime::ModelNeeds> runnable;
  for (const runtime::ModelChoice& choice : options.models) {
    const InspectedModel& model = inspection.models.emplace_back(inspect_model(choice, options, workload));
    if (model.needs.value) runnable.push_back(*model.needs.value);
  }

  const runtime::MemoryPlan plan(runnable, options, available_memory());
  inspection.available = {plan.available, !plan.available ? "/proc/meminfo cannot be read: give --memory-limit"
                                          : plan.available == plan.limit ? "--memory-limit"
                                                                         : "what the host and the cgroup have left"};
  if (!runnable.empty()) {
    const std::optional<std::string> refusal = plan.refusal(options.kv_budget);
    inspection.served = {plan, plan.cap_for(options.kv_budget), refusal, refusal.has_value()};
  }
  for (const InspectedModel& model : inspection.models) {
    if (inspection.served && !inspection.served->refusal) inspection.served->refusal = model.obstacle;
  }
  add_advice(inspection);
  return inspection;
}

}  // namespace quire::cli
