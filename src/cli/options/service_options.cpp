#include "cli/options/service_options.h"

#include <filesystem>

#include "cli/options/board_options.h"
#include "runtime/memory/kv_budget.h"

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
  return choice_into(target, choices);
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

std::vector<std::string_view> supported_isa_names() {
  std::vector<std::string_view> names;
  for (const accel::Isa isa : accel::supported_isas()) names.push_back(accel::name_of(isa));
  return names;
}

Setter precision_into(std::optional<execution::Precision>& target) {
  using enum execution::Precision;
  return choice_into(target, by_name({int4, int8, fp16, fp32}));
}

Setter kv_mode_into(std::optional<execution::KvMode>& target) {
  using enum execution::KvMode;
  return choice_into(target, by_name({fp16, fp32, int8, turbo4}));
}

Setter kv_budget_into(runtime::KvBudget& target) {
  return {[&target](const std::string& text) { target = runtime::parse_kv_budget(text); }, {"auto", "none"}};
}

void add_model_option(Options& options, std::vector<runtime::ModelChoice>& models, std::string help) {
  const auto add = [&models](const std::string& text) { models.push_back(parse_model_choice(text)); };
  options.list("model", "MODEL", std::move(help), add).letter = 'm';
  options.take_model_table = [&models](runtime::ModelChoice model) { models.push_back(std::move(model)); };
}

void add_spool_option(Options& options, runtime::ServiceOptions& service) {
  options.value("max-spool", "SIZE",
                "The most that the server keeps in the temporary folder: the uploads and unread replies of all "
                "clients. It takes at most 9/10 of the free space there. Default: 16GiB.",
                size_into(service.max_spool));
}

void add_sizing_options(Options& options, runtime::ServiceOptions& service) {
  options.group(kMemoryGroup);
  options.value("kv-cache-mode", "MODE",
                "How the KV cache is stored: fp32, fp16, int8 or turbo4. The last two take about 1/2 and 3/8 of fp16's "
                "memory, and change scores a little. Default: fp16, but fp32 with --precision fp32 and on the board.",
                kv_mode_into(service.kv_mode));
  options.group(kSpeedGroup);
  options.value("threads", "N",
                "The number of compute threads. Default: one for each processor that the affinity mask and the "
                "cgroup's quota allow.",
                integer_into(service.backend.threads, 1, 1024));
}

void add_backend_options(Options& options, runtime::ServiceOptions& service) {
  options.group(kCommonGroup);
  options.value("precision", "TYPE",
                "How weights are held: int4, int8, fp16 or fp32. int4 takes half the memory of int8, and suits text "
                "models of a billion parameters or more; small speech models and embedding models stay at int8. A "
                "quantised file runs as stored at int4 and int8. Default: int8, but fp16 on the board.",
                precision_into(service.asked_precision));
  add_sizing_options(options, service);
  options.group(kSpeedGroup);
  options.value("isa", "NAME",
                "The instruction set to compute with: portable, avx2, avx512, amx or neon. Default: auto, the fastest "
                "that this processor has.",
                isa_into(service.backend.isa));
  options.value("weight-cache", "SIZE",
                "The most disk space for packed weights, which make the next start quick. They are kept in "
                "$XDG_CACHE_HOME/quire, the least recently used go first, and 0 keeps none. Default: 20GiB.",
                size_into(service.weight_cache));
  add_board_options(options, service.backend);
}

void add_engine_options(Options& options, runtime::ServiceOptions& service) {
  options.group(kCommonGroup);
  options.value("memory-limit", "SIZE",
                "The most resident memory for the whole process: weights, KV cache and requests. Models that cannot "
                "fit are refused before they are read. Default: no limit.",
                size_into(service.memory_limit));
  options.group(kMemoryGroup);
  options.value("kv-budget", "SIZE",
                "The size of the KV pool, which all models share. auto derives it from the available memory, none sets "
                "no cap and cannot go with --memory-limit, and a SIZE is cut to what that limit leaves. Default: auto.",
                kv_budget_into(service.kv_budget));
  options.value("prefix-cache", "SIZE",
                "The most of the KV pool that is kept for later prompts which start the same way. 0 turns that sharing "
                "off. Default: 1GiB.",
                size_into(service.prefix_cache));
  options.group(kSpeedGroup);
  options.value("speculation", "MODE",
                "Whether tokens are guessed ahead and then checked: auto or off. That changes no reply. Default: auto.",
                choice_into<bool>(service.speculation, {{"auto", true}, {"off", false}}));
  options.value("draft", "MODEL",
                "A small model that guesses tokens for the first text model. It must have the same tokens, and is "
                "loaded at the same precision. Default: none.",
                text_into(service.draft));
}

void add_service_options(Options& options, runtime::ServiceOptions& service) {
  add_engine_options(options, service);
  add_backend_options(options, service);
}

}  // namespace quire::cli
