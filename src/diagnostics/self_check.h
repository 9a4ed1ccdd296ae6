#pragma once

#include <span>
#include <vector>

#include "accel/backend.h"
#include "runtime/sources/model_source.h"

// Checks of a backend that need no reference model.
namespace quire::diagnostics {

// For each decoder layer of a Whisper checkpoint: whether Q, K and V have the same bits chained as in three layers of
// their own, for one row and for many. `inputs` is at least 40 rows of the model's width.
std::vector<bool> check_chained_qkv(accel::Backend& backend, const runtime::ModelSource& source,
                                    std::span<const float> inputs);

inline constexpr double kAttentionTolerance = 1e-6;

struct AttentionCheck {
  int keys;
  int query_heads;
  int kv_heads;
  double largest_error;
};

// Cached attention beside double precision: fp32 K/V, heads of 64, and inputs uniform in -1 to 1.
std::vector<AttentionCheck> check_cached_attention(accel::Backend& backend);

}  // namespace quire::diagnostics
