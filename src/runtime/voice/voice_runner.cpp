#include "accel/thread_pool.h"
#include "models/vits/utterance.h"
#include "runtime/cacheless_runner.h"
#include "runtime/loader.h"
#include "runtime/voice/voice_model.h"

namespace quire::runtime {
namespace {

// Every policy that it serves must be a VoicePolicy. The engine finishes one that has begun before it starts another,
// so they can all use the same scratch.
class VoiceRunner final : public CachelessRunner {
 public:
  VoiceRunner(accel::Backend& backend, const models::VitsSpec& spec)
      : machine_({spec.filters, backend.precision(), backend.math(), backend.threads()},
                 models::slot_sizes_for(spec.network), backend.math(), backend.threads()) {}

  void encode(const batch::EncoderSlice& slice) override {
    auto& policy = dynamic_cast<VoicePolicy&>(*slice.policy);
    for (int stage = slice.first; stage < slice.first + slice.count; ++stage) policy.run_stage(machine_, stage);
  }

 private:
  const models::SignalMachine machine_;
};

}  // namespace

LoadedModel load_kind(Loading& loading, models::VitsSpec spec) {
  loading.set_vocabulary(spec.network.encoder.symbols);
  LoadedModel loaded;
  loaded.runner = std::make_unique<VoiceRunner>(loading.backend, spec);
  loading.checkpoint.finish_loading();
  loaded.served = std::make_shared<VoiceModel>(
      VoiceModel{loading.served, std::move(spec.settings), std::move(spec.network), loading.backend.threads().size()});
  return loaded;
}

}  // namespace quire::runtime
