#include "models/decoder.h"

#include <algorithm>
#include <limits>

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

std::vector<accel::Constant> Decoder::constants() const {
  std::vector<accel::Constant> all;
  const auto add_norm = [&](const accel::Norm& norm, int size) {
    all.push_back({.values = norm.gain, .size = size});
    if (norm.kind == accel::Norm::Kind::layer) all.push_back({.values = norm.bias, .size = size});
  };
  const auto add_if_any = [&](const std::optional<accel::Norm>& norm, int size) {
    if (norm) add_norm(*norm, size);
  };
  add_norm(final_norm, shape.width);
  if (per_layer_embedding) add_norm(per_layer_embedding->norm, per_layer_embedding->size);
  for (const Rope& rope : ropes) {
    const int pairs = static_cast<int>(rope.frequencies.size());
    all.insert(all.end(),
               {{.values = rope.frequencies, .size = pairs}, {.values = rope.long_frequencies, .size = pairs}});
  }
  for (const DecoderLayer& layer : layers) {
    add_if_any(layer.post_mixer_norm, shape.width);
    add_if_any(layer.post_feed_forward_norm, shape.width);
    if (layer.per_layer_input) add_norm(layer.per_layer_input->post_norm, shape.width);
    const auto* attention = std::get_if<SelfAttention>(&layer.mixer);
    if (attention == nullptr) continue;
    const int head_size = attention->windowed && window ? window->head_size : shape.head_size;
    for (const auto* norm : {&attention->q_norm, &attention->k_norm, &attention->v_norm}) add_if_any(*norm, head_size);
  }
  return all;
}

}  // namespace quire::models
