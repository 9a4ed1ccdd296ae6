#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "execution/config.h"
#include "execution/formats.h"

// The shape of a model's KV cache, from its config alone, whether or not quire can run the model.
namespace quire::execution {

// A value with where it came from, or no value with what is missing.
template <typename Value>
struct Derived {
  std::optional<Value> value;
  std::string basis;
};

enum class KvKind { standard, sliding_window, hybrid, latent, state_space, encoder_decoder, encoder };

std::string_view name_of(KvKind kind);

// Layers that cache alike. A latent layer has one head, of one vector that stands for both K and V.
struct LayerGroup {
  std::uint64_t layers;
  std::uint64_t kv_heads;
  std::uint64_t head_size;
  std::optional<std::uint64_t> window;  // the most tokens that a layer keeps
};

// Sizes are logical: scales are counted, and padding to blocks and pages is not.
struct KvGeometry {
  KvKind kind;
  std::vector<LayerGroup> groups;
  std::optional<std::uint64_t> cross_positions = 0;  // the encoder's output length; empty when it is not fixed
  // Of one sequence's recurrent layers, in fp32. Empty for a recurrence that quire does not know.
  std::optional<Bytes> state_bytes = 0;

  // Before any window is full.
  Bytes bytes_per_token(KvMode mode) const { return sequence_bytes(mode, 1); }
  Bytes sequence_bytes(KvMode mode, std::uint64_t tokens) const;
  // An expression whose value is bytes_per_token, such as "6 x 8 x 64 x 2 x 2".
  std::string derivation(KvMode mode) const;
  // Why turbo4 cannot store this cache, if it cannot.
  std::optional<std::string> obstacle_to_turbo() const;
  // Refuses a mode that `model` cannot use.
  void check(KvMode mode, std::string_view model) const;
};

Derived<KvGeometry> read_kv_geometry(const Config& config);

// "no number of layers (num_hidden_layers, ...)"
std::string describe_missing(Field field);

// Refuses a result so large that sums of a few could overflow.
Bytes checked_product(std::initializer_list<std::uint64_t> factors);

}  // namespace quire::execution
