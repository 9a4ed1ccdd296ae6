#include "models/layers/layer.h"

#include <utility>

namespace quire::models {

void Dense::pack(accel::Allocator& allocator) {
  if (!spec_.parts.empty()) packed_ = allocator.pack(std::exchange(spec_, {}));
}

void Dense::apply(accel::Backend& backend, accel::Rows input, accel::Rows output) {
  if (!packed_) {
    const accel::HostRows rows = backend.read(input);
    for (int row = 0; row < input.count; ++row) spec_.samples.emplace_back(rows[row], rows[row] + spec_.inputs());
    pack(backend);
  }
  backend.linear(*packed_, input, output);
}

Layer::Layer(LayerSpec spec)
    : LayerOf{Dense(std::move(spec.qkv)),
              Dense(std::move(spec.attention_output)),
              Dense(std::move(spec.cross_query)),
              Dense(std::move(spec.cross_output)),
              Dense(std::move(spec.ffn_up)),
              Dense(std::move(spec.ffn_down)),
              std::move(spec.query_norm),
              std::move(spec.key_norm),
              spec.attention_scale} {}

void Layer::pack(accel::Allocator& allocator) {
  for (Dense* dense : {&qkv, &attention_output, &cross_query, &cross_output, &ffn_up, &ffn_down})
    dense->pack(allocator);
}

}  // namespace quire::models
