#pragma once

#include "runtime/service_options.h"
#include "runtime/sources/model_source.h"

namespace quire::runtime {

// The sampling settings of a checkpoint's generation_config.json. A value that no request could have is left out, with
// a warning.
ModelDefaults read_sampling_defaults(const ModelSource& source);

}  // namespace quire::runtime
