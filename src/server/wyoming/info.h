#pragma once

#include "runtime/registry/listed_model.h"
#include "server/app.h"
#include "server/wyoming/event.h"

namespace quire::server::wyoming {

// What making the answer takes, with some hundreds of voices.
inline constexpr Bytes kInfoBytes = kMiB;

// The answer to `describe`: the speech models and the voices that a request may name. For worker threads.
WyomingEvent info_event(const App& app);

// The first of those models that is listed with this language. Null if there is none.
runtime::ListedModelPtr model_that_knows(const runtime::Service& service, const std::string& language);

}  // namespace quire::server::wyoming
