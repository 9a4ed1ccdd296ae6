#pragma once

#include <array>
#include <optional>

#include "base/bytes.h"
#include "execution/formats.h"

namespace quire::execution {

// What a block of the pool holds. Each kind has its own size, store and ids.
enum class BlockKind {
  full,    // K and V of kBlockTokens tokens, in the layers that attend to the whole sequence
  window,  // the same, in the layers that attend to a sliding window
  state,   // all the recurrent layers' state at one position
};

inline constexpr std::array kBlockKinds{BlockKind::full, BlockKind::window, BlockKind::state};

// The blocks that one model's sequences hold. The scheduler, the memory plan and `inspect` all count with it.
struct CacheShape {
  // Beside its window, a sequence holds this many blocks for the tokens of its next step.
  static constexpr int kWindowBlocksAhead = 8;

  Bytes block_bytes = 0;  // 0 for a model that keeps no K/V
  int cross_blocks = 0;   // that each request holds for its encoder's K and V
  Bytes window_block_bytes = 0;
  int window = 0;  // tokens, the query's own included; 0 without windowed layers
  Bytes state_bytes = 0;

  Bytes bytes_of(BlockKind kind) const {
    return kind == BlockKind::full ? block_bytes : kind == BlockKind::window ? window_block_bytes : state_bytes;
  }
  // If so, the blocks of a prefix are not enough to go on from its end.
  bool forgets() const { return window > 0 || state_bytes > 0; }

  // The first window block that is needed to go on from the start of block `next`.
  int first_window_block(int next) const;
  int most_window_blocks() const;

  // The most that `width` sequences of one request hold on their way to `tokens` each.
  Bytes request_bytes(std::uint64_t tokens, int width = 1) const;
  // The longest sequence whose request fits, and the same up to `context`.
  std::uint64_t tokens_within(Bytes budget) const;
  int longest_sequence(int context, std::optional<Bytes> budget) const;
};

}  // namespace quire::execution
