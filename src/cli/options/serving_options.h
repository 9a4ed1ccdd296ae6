#pragma once

#include "cli/options/options.h"
#include "runtime/service_options.h"

// The options for models that come and go, and for prefixes that outlast them. Only `serve` has them.
namespace quire::cli {

// --on-demand, --idle-unload, --prefix-cache-dir and its size
void add_serving_options(Options& options, runtime::ServiceOptions& service);
// Refuses those that contradict each other.
void check_serving_options(const runtime::ServiceOptions& service);

}  // namespace quire::cli
