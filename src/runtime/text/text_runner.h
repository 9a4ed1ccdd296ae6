#pragma once

#include "runtime/loader.h"

namespace quire::runtime {

// Makes one text model guess another's tokens. Refuses it unless the two mean the same by each token.
void attach_draft(LoadedModel& model, LoadedModel draft);

}  // namespace quire::runtime
