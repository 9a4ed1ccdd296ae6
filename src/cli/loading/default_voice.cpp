#include "cli/loading/default_voice.h"

#include <spdlog/spdlog.h>

#include "base/host.h"
#include "runtime/memory/model_needs.h"

namespace quire::cli {

void add_default_voice(runtime::ServiceOptions& options) {
  const auto fit = [&options](const std::vector<runtime::ModelNeeds>& needs) {
    return !runtime::MemoryPlan(needs, options, available_memory()).refusal(options.kv_budget);
  };
  const runtime::ModelChoice voice{kDefaultVoiceModel, kDefaultVoiceModel};
  std::vector<runtime::ModelNeeds> needs;
  try {
    needs = runtime::needs_of_all(options);
  } catch (const Error&) {
    // The command will meet this fault itself, and report it in its own way.
    return;
  }
  if (!fit(needs)) return;
  try {
    needs.push_back(runtime::needs_of(runtime::read_model_outline(voice.source), voice, options));
    if (!fit(needs)) reject("it does not fit in memory beside the other models");
    options.models.push_back(voice);
  } catch (const std::runtime_error& error) {
    spdlog::warn("espeak-ng will speak English in place of {}: {}", voice.name, error.what());
  }
}

}  // namespace quire::cli
