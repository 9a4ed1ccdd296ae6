#pragma once

#include "batch/work.h"
#include "models/vits/signal_program.h"
#include "models/vits/vits.h"
#include "runtime/served_model.h"

namespace quire::runtime {

struct VoiceModel : ServedModel {
  static constexpr ModelKind kKind = ModelKind::voice;

  execution::PiperSettings settings;
  models::Vits network;
  int threads;  // that share each of its steps
};

// The policy of one program of a voice.
class VoicePolicy : public batch::Policy {
 public:
  virtual void run_stage(const models::SignalMachine& machine, int stage) = 0;

  batch::Decision decide() final { return {}; }
};

}  // namespace quire::runtime
