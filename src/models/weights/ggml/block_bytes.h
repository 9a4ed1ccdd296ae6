#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

// Reading the fields of a stored block.
namespace quire::models::ggml {

using Block = const std::uint8_t*;

template <typename Number>
Number field_at(Block bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

inline float from_half(std::uint16_t half) {
  constexpr std::uint32_t kExponent = 0x7c00;
  const std::uint32_t magnitude = (half & 0x7fffU) << 13;
  // Moved to a float's places, a half's bits are its value times 2^-112, subnormals included.
  const float value = (half & kExponent) == kExponent ? std::bit_cast<float>(magnitude | 0x7f800000U)
                                                      : std::bit_cast<float>(magnitude) * 0x1p112F;
  return (half & 0x8000U) != 0 ? -value : value;
}

inline float half_at(Block bytes) { return from_half(field_at<std::uint16_t>(bytes)); }

// Field `index` of a run of fields of `bits` each, which fill each byte from its low end.
inline int packed_field(Block bytes, int index, int bits) {
  return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

// The same, where `width` bytes hold `width` fields in their lowest bits, the next `width` above those, and so on.
inline int sliced_field(Block bytes, int index, int bits, int width) {
  const int per_run = width * 8 / bits;
  return bytes[index / per_run * width + index % width] >> (index % per_run / width * bits) & ((1 << bits) - 1);
}

}  // namespace quire::models::ggml
