#include "execution/cache_shape.h"

#include <algorithm>

namespace quire::execution {

int CacheShape::first_window_block(int next) const { return std::max(0, next - divide_up(window - 1, kBlockTokens)); }

int CacheShape::most_window_blocks() const {
  return window == 0 ? 0 : divide_up(window - 1, kBlockTokens) + kWindowBlocksAhead;
}

Bytes CacheShape::request_bytes(std::uint64_t tokens, int width) const {
  const Bytes blocks = divide_up<Bytes>(tokens, kBlockTokens);
  const Bytes window_blocks = std::min<Bytes>(blocks, most_window_blocks());
  return cross_blocks * block_bytes + width * (blocks * block_bytes + window_blocks * window_block_bytes + state_bytes);
}

std::uint64_t CacheShape::tokens_within(Bytes budget) const {
  const Bytes room = budget - std::min(budget, request_bytes(0));
  const Bytes whole_window = most_window_blocks() * window_block_bytes;
  // The window's blocks grow with the others only until it is full.
  const Bytes blocks =
      std::max(room / (block_bytes + window_block_bytes), (room - std::min(room, whole_window)) / block_bytes);
  return blocks * kBlockTokens;
}

int CacheShape::longest_sequence(int context, std::optional<Bytes> budget) const {
  return !budget || request_bytes(context) <= *budget ? context : static_cast<int>(tokens_within(*budget));
}

}  // namespace quire::execution
