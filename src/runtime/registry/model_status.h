#pragma once

#include "runtime/registry/listed_model.h"

namespace quire::runtime {

struct ModelStatus {
  ListedModelPtr listed;
  bool loaded = false;
  bool pinned = false;
  int longest_sequence = 0;  // that fits its context and, alone, the pool once idle models have made way
};

}  // namespace quire::runtime
