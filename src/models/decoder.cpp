#include "models/decoder.h"

#include <algorithm>

namespace quire::models {
namespace {

bool reads_earlier_cache(const DecoderLayer& layer) {
  const auto* attention = std::get_if<SelfAttention>(&layer.mixer);
  return attention != nullptr && attention->input == accel::AttentionInput::q;
}

}  // namespace

execution::KvLayout Decoder::kv_layout(execution::KvMode mode, bool windowed) const {
  const auto stores_there = [windowed](const DecoderLayer& layer) {
    const auto* attention = std::get_if<SelfAttention>(&layer.mixer);
    return attention != nullptr && attention->windowed == windowed && !reads_earlier_cache(layer);
  };
  const bool of_window = windowed && window;
  const execution::KvLayout layout{.layers = static_cast<int>(std::ranges::count_if(layers, stores_there)),
                                   .kv_heads = of_window ? window->kv_heads : shape.kv_heads,
                                   .head_size = of_window ? window->head_size : shape.head_size,
                                   .mode = mode};
  layout.check();
  return layout;
}

int Decoder::cross_blocks() const {
  const std::optional<CrossAttention>& cross = layers.front().cross_attention;
  return cross ? divide_up(cross->keys, execution::kBlockTokens) : 0;
}

execution::CacheShape Decoder::cache_shape(execution::KvMode mode) const {
  return {.block_bytes = kv_layout(mode).block_bytes(),
          .cross_blocks = cross_blocks(),
          .window_block_bytes = window ? kv_layout(mode, /*windowed=*/true).block_bytes() : 0,
          .window = window ? window->tokens : 0,
          .state_bytes = accel::StateStore::bytes_for(state_floats)};
}

int Decoder::longest_short_sequence() const {
  int longest = std::numeric_limits<int>::max();
  for (const Rope& rope : ropes) longest = std::min(longest, rope.longest_short_sequence);
  return longest;
}

const MixtureOfExperts* Decoder::experts() const {
  for (const DecoderLayer& layer : layers) {
    if (const auto* mixture = std::get_if<MixtureOfExperts>(&layer.feed_forward)) return mixture;
  }
  return nullptr;
}

std::size_t Decoder::last_caching_layer() const {
  return layers.rend() - std::find_if_not(layers.rbegin(), layers.rend(), reads_earlier_cache) - 1;
}

}  // namespace quire::models
