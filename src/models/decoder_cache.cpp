#include "models/decoder_cache.h"

namespace quire::models {

DecoderCache::DecoderCache(accel::Backend& backend, const Decoder& decoder, execution::KvMode mode)
    : shape(decoder.cache_shape(mode)), full(backend.make_kv_store(decoder.kv_layout(mode))) {
  if (decoder.window) window = backend.make_kv_store(decoder.kv_layout(mode, /*windowed=*/true));
  if (decoder.state_floats > 0) state = std::make_unique<accel::StateStore>(decoder.state_floats);
}

LoneSequence::LoneSequence(accel::Backend& backend, const Decoder& decoder, execution::KvMode mode, int tokens)
    : cache_(backend, decoder, mode) {
  const int blocks = divide_up(tokens, execution::kBlockTokens);
  table_ = accel::allocate_blocks(*cache_.full, 0, blocks);
  cross_table_ = accel::allocate_blocks(*cache_.full, blocks, decoder.cross_blocks());
  if (cache_.window) accel::allocate_blocks(*cache_.window, 0, blocks);
  if (cache_.state) cache_.state->allocate(0);
}

}  // namespace quire::models
