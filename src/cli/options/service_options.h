#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options/options.h"
#include "runtime/service_options.h"

namespace quire::runtime {
class Service;
}

// The groups of options that several commands share.
namespace quire::cli {

inline constexpr const char* kDefaultTextModel = "HuggingFaceTB/SmolLM2-360M-Instruct";
inline constexpr const char* kDefaultAsrModel = "openai/whisper-base";

// SOURCE or NAME=SOURCE.
runtime::ModelChoice parse_model_choice(const std::string& text);

Setter precision_into(std::optional<execution::Precision>& target);
Setter threads_into(std::optional<int>& target);
Setter kv_mode_into(std::optional<execution::KvMode>& target);

// -m, and the config file's [[model]] tables.
void add_model_options(Options& options, std::vector<runtime::ModelChoice>& models);
// --precision, --kv-cache-mode, --threads, --isa, --backend and the board's
void add_backend_options(Options& options, runtime::ServiceOptions& service);
// --memory-limit, --kv-budget, --prefix-cache
void add_pool_options(Options& options, runtime::ServiceOptions& service);
// --max-spool, for a server and its plan
void add_spool_option(Options& options, runtime::ServiceOptions& service);
// --speculation and --draft
void add_speculation_options(Options& options, runtime::ServiceOptions& service);
// The models, the backend, the pool and speculation.
void add_service_options(Options& options, runtime::ServiceOptions& service);

// One of the two default models, or the one that takes its place on the chosen backend.
runtime::ModelChoice default_model(const runtime::ServiceOptions& options, const std::string& source);
// Takes `defaults` when no model was named, and refuses options that contradict each other.
void complete_service_options(runtime::ServiceOptions& options, const std::vector<std::string>& defaults);
// The same, then loads the models and returns what the loading left in the heap. `serve` gives no defaults here.
std::unique_ptr<runtime::Service> load_service(runtime::ServiceOptions options,
                                               const std::vector<std::string>& defaults);

}  // namespace quire::cli
