#pragma once

#include "models/vits/signal_program.h"
#include "models/vits/vits.h"

namespace quire::models {

struct AttentionSignals {
  Signal queries;  // the outputs take their place
  Signal keys;
  Signal values;
  Signal transposed;  // scratch with twice their channels
};

// Unmasked attention, in which a key near its query has a learnt vector added to it and to its value.
void attend_relatively(const SignalMachine& machine, const VitsTextEncoder& encoder,
                       const VitsTextEncoder::Layer& layer, const AttentionSignals& signals);

}  // namespace quire::models
