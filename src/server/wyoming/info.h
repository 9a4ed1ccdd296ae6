#pragma once

#include "server/app.h"
#include "server/wyoming/event.h"

namespace quire::server::wyoming {

// What making the answer takes, with some hundreds of voices.
inline constexpr Bytes kInfoBytes = kMiB;

// The answer to `describe`: the speech models and the voices that a request may name. For worker threads.
WyomingEvent info_event(const App& app);

}  // namespace quire::server::wyoming
