#pragma once

#include <memory>
#include <optional>

#include "accel/backend.h"

namespace quire::models {

// A linear layer. It is packed when told to, or else at its first use, whose input the backend then gets as samples.
class Dense {
 public:
  explicit Dense(accel::LinearSpec spec = {}) : spec_(std::move(spec)) {}

  explicit operator bool() const { return packed_ || !spec_.parts.empty(); }

  // Lets go of the spec, with any copy that its matrices hold.
  void pack(accel::Allocator& allocator);
  void apply(accel::Backend& backend, accel::Rows input, accel::Rows output);

 private:
  accel::LinearSpec spec_;
  std::unique_ptr<accel::Linear> packed_;
};

// One pre-norm transformer layer. Each linear has its own norm, activation and residual.
template <typename Linear>
struct LayerOf {
  Linear qkv;
  Linear attention_output;
  Linear cross_query;  // this and the next only in a decoder that has an encoder
  Linear cross_output;
  Linear ffn_up;
  Linear ffn_down;
  std::optional<accel::Norm> query_norm;
  std::optional<accel::Norm> key_norm;
  float attention_scale = 0;
};

using LayerSpec = LayerOf<accel::LinearSpec>;

struct Layer : LayerOf<Dense> {
  explicit Layer(LayerSpec spec);

  void pack(accel::Allocator& allocator);
};

}  // namespace quire::models
