#include "models/weights/number_type.h"

#include <algorithm>

#include "accel/vector_math.h"

namespace quire::models {

std::optional<NumberType> NumberType::named(std::string_view dtype) {
  NumberType type;
  type.layout_ = execution::find_ggml_type(dtype);
  type.grid_ = ggml::find_grid_type(dtype);
  type.decode_block_ = ggml::find_block_decoder(dtype);
  const bool is_float = dtype == "F32" || dtype == "F16" || dtype == "BF16";
  if (!is_float && type.grid_ == nullptr && type.decode_block_ == nullptr) return std::nullopt;
  return type;
}

std::optional<accel::GridFormat> NumberType::grid() const {
  return grid_ == nullptr ? std::nullopt : std::optional(grid_->format);
}

bool NumberType::read_grid_block(const std::byte* stored, int values, accel::GridBlock& block) const {
  for (int at = 0; at < values; at += layout_->block_values, stored += layout_->block_bytes) {
    grid_->read(reinterpret_cast<ggml::Block>(stored), at / accel::kGridGroup, block);
  }
  return ggml::has_sound_scales(grid_->format, block, values / accel::kGridGroup);
}

void NumberType::decode(const std::byte* stored, std::span<float> values, const accel::VectorMath& math) const {
  if (grid_ != nullptr) {
    accel::GridBlock block{};
    for (std::size_t at = 0; at < values.size(); at += accel::kGridBlock) {
      const auto count = static_cast<int>(std::min<std::size_t>(accel::kGridBlock, values.size() - at));
      // A damaged scale shows in the values.
      read_grid_block(stored + bytes_of(at), count, block);
      ggml::grid_values(grid_->format, block, count / accel::kGridGroup, &values[at]);
    }
  } else if (decode_block_ != nullptr) {
    for (std::size_t at = 0; at < values.size(); at += layout_->block_values, stored += layout_->block_bytes) {
      decode_block_(reinterpret_cast<ggml::Block>(stored), &values[at]);
    }
  } else if (layout_->name == "F16") {
    math.widen_halves(reinterpret_cast<const std::uint16_t*>(stored), values);
  } else if (layout_->name == "BF16") {
    math.widen_bfloats(reinterpret_cast<const std::uint16_t*>(stored), values);
  } else {
    std::memcpy(values.data(), stored, values.size_bytes());
  }
}

}  // namespace quire::models
