#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options/options.h"
#include "runtime/service_options.h"

// The options that the commands which run or plan a model share.
namespace quire::cli {

inline constexpr std::string_view kMemoryGroup = "Memory";
inline constexpr std::string_view kSpeedGroup = "Speed";

// SOURCE or NAME=SOURCE.
runtime::ModelChoice parse_model_choice(const std::string& text);
// Those that this processor can run, the fastest last.
std::vector<std::string_view> supported_isa_names();

Setter precision_into(std::optional<execution::Precision>& target);
Setter kv_mode_into(std::optional<execution::KvMode>& target);
Setter kv_budget_into(runtime::KvBudget& target);

// -m, and the config file's [[model]] tables.
void add_model_option(Options& options, std::vector<runtime::ModelChoice>& models, std::string help);
// --max-spool, for a server and its plan. Like -m, it joins the caller's group.
void add_spool_option(Options& options, runtime::ServiceOptions& service);

// --kv-cache-mode and --threads
void add_sizing_options(Options& options, runtime::ServiceOptions& service);
// Those, --precision, --isa, --weight-cache, --backend and the board's
void add_backend_options(Options& options, runtime::ServiceOptions& service);
// --memory-limit, --kv-budget, --prefix-cache, --speculation and --draft
void add_engine_options(Options& options, runtime::ServiceOptions& service);
// The engine's and the backend's.
void add_service_options(Options& options, runtime::ServiceOptions& service);

}  // namespace quire::cli
