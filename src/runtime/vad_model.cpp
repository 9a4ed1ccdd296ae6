#include "runtime/vad_model.h"

#include <map>
#include <mutex>

#include "models/vad/silero.h"

namespace quire::runtime {

static_assert(models::Silero::kStepSamples == audio::kVadStepSamples);

// Silero is small and part of the program, so it is packed once and counts in the process's baseline.
audio::VadModel vad_model(std::optional<accel::Isa> isa) {
  static const accel::Isa kFastest = accel::supported_isas().back();
  static std::mutex mutex;
  static std::map<accel::Isa, models::Silero> networks;
  const std::lock_guard lock(mutex);
  const accel::Isa chosen = isa.value_or(kFastest);
  const models::Silero& network = networks.try_emplace(chosen, chosen).first->second;
  return [&network, state = models::Silero::State()](std::span<const float> samples) mutable {
    return network.probabilities(state, samples);
  };
}

}  // namespace quire::runtime
