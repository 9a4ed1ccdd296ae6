#pragma once

#include "base/bytes.h"

namespace quire::runtime {

// What the largest group of a request takes of the KV pool.
struct KvClaim {
  Bytes soon = 0;  // the pool must have this room before it starts
  Bytes most = 0;  // and must be able to get this much, by other models' leaving
};

}  // namespace quire::runtime
