#pragma once

#include "models/blueprint.h"

namespace quire::models {

// Completes what a family has described by sentence-transformers' modules: an encoder gets its pooling and its head,
// and a decoder that is pooled becomes a LastTokenSpec. Any other model is returned as it is.
Blueprint with_modules(Blueprint blueprint, const execution::Config& config, Checkpoint& checkpoint,
                       const SentenceModules& modules);

}  // namespace quire::models
