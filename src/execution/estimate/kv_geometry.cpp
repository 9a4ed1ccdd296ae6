#include "execution/estimate/kv_geometry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"

namespace quire::execution {

std::string_view name_of(KvKind kind) {
  constexpr std::array kNames{"standard",    "sliding_window",  "hybrid", "latent",
                              "state_space", "encoder_decoder", "encoder"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Bytes checked_product(std::initializer_list<std::uint64_t> factors) {
  constexpr Bytes kLargest = Bytes{1} << 56;
  Bytes product = 1;
  for (const std::uint64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product) || product > kLargest) {
      reject("{} bytes is beyond any machine: the largest estimate is 64 PiB",
             fmt::join(factors.begin(), factors.end(), " x "));
    }
  }
  return product;
}

Bytes KvGeometry::sequence_bytes(KvMode mode, std::uint64_t tokens) const {
  Bytes total = 0;
  for (const LayerGroup& group : groups) {
    const Bytes head =
        key_bytes(mode, group.head_size) + (kind == KvKind::latent ? 0 : value_bytes(mode, group.head_size));
    const std::uint64_t kept = std::min(tokens, group.window.value_or(tokens));
    total = checked_product({total + checked_product({group.layers, group.kv_heads, head, kept})});
  }
  return total;
}

std::string KvGeometry::derivation(KvMode mode) const {
  std::vector<std::string> terms;
  for (const auto& [layers, heads, size, window] : groups) {
    if (kind == KvKind::latent) {
      terms.push_back(fmt::format("{} x {}", layers, key_bytes(mode, size)));
    } else if (mode == KvMode::fp16 || mode == KvMode::fp32) {
      terms.push_back(fmt::format("{} x {} x {} x 2 x {}", layers, heads, size, key_bytes(mode, 1)));
    } else {
      terms.push_back(
          fmt::format("{} x {} x ({} + {})", layers, heads, key_bytes(mode, size), value_bytes(mode, size)));
    }
  }
  return terms.empty() ? "0" : fmt::to_string(fmt::join(terms, " + "));
}

std::optional<std::string> KvGeometry::obstacle_to_turbo() const {
  if (kind == KvKind::latent) return "a latent cache is already compressed, and has no separate V to store in 4 bits";
  for (const LayerGroup& group : groups) {
    if (!std::has_single_bit(group.head_size)) {
      return fmt::format("4-bit storage needs a head size that is a power of two, and this one is {}", group.head_size);
    }
  }
  return std::nullopt;
}

void KvGeometry::check(KvMode mode, std::string_view model) const {
  const std::optional<std::string> obstacle = obstacle_to_turbo();
  if (obstacle && mode == KvMode::turbo4) reject("{} cannot use turbo4: {}. Use int8", model, *obstacle);
}

}  // namespace quire::execution
