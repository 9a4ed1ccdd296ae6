#include "cli/options/serving_options.h"

namespace quire::cli {

void add_serving_options(Options& options, runtime::ServiceOptions& service) {
  constexpr double kYearSeconds = 365 * 86400;
  options.group("Models on demand");
  options.flag("on-demand",
               "Load any downloaded model that a request names, and unload idle ones to make room. No model is then "
               "loaded by default. This needs --backend cpu.",
               service.on_demand);
  options.value(
      "idle-unload", "SECONDS",
      "With --on-demand, unload a model that has been idle for this long, unless it is pinned. Default: never.",
      number_into(service.idle_unload_seconds, 0, kYearSeconds));
  options.value("prefix-cache-dir", "FOLDER",
                "Keep the KV cache of prompts in this folder too, so that it outlasts an unload or a restart. This "
                "needs --backend cpu. Default: off.",
                text_into(service.prefix_cache_folder));
  options.value("prefix-cache-dir-size", "SIZE",
                "The most that --prefix-cache-dir holds. The least recently used prompts go first. Default: 8GiB.",
                size_into(service.prefix_cache_on_disk));
}

void check_serving_options(const runtime::ServiceOptions& service) {
  const bool on_cpu = service.backend.kind == accel::BackendKind::cpu;
  if (service.on_demand && !on_cpu) fail(Fault::usage, "--on-demand needs --backend cpu");
  if (service.idle_unload_seconds && !service.on_demand)
    fail(Fault::usage, "--idle-unload needs --on-demand, or nothing would load the model again");
  for (const runtime::ModelChoice& model : service.models) {
    if (model.pinned == false && !service.on_demand)
      fail(Fault::usage, "{}: false needs --on-demand, or nothing would load the model", model.origins.at("pinned"));
  }
  if (service.prefix_cache_folder.empty()) return;
  if (service.prefix_cache == 0) fail(Fault::usage, "--prefix-cache-dir cannot be used with --prefix-cache 0");
  // Nothing tells when a driver's update has changed the bits that a device computes.
  if (!on_cpu) fail(Fault::usage, "--prefix-cache-dir needs --backend cpu");
}

}  // namespace quire::cli
