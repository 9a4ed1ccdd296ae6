#pragma once

#include "base/bytes.h"

namespace quire::runtime {

// What the largest group of a request takes of the KV pool.
struct KvClaim {
  Bytes soon = 0;   // the pool must have this room before it starts
  Bytes most = 0;   // and must be able to get this much, by other models' leaving
  Bytes lease = 0;  // of the ledger's `requests` account, which it keeps while it waits for that

  bool is_within(const KvClaim& other) const {
    return soon <= other.soon && most <= other.most && lease <= other.lease;
  }
};

}  // namespace quire::runtime
