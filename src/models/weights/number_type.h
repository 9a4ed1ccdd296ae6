#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "accel/backend.h"
#include "execution/gguf/ggml_type.h"
#include "models/weights/ggml/grid_types.h"
#include "models/weights/ggml/other_types.h"

namespace quire::models {

// One way in which files store weights: as floats, or in quantised blocks.
class NumberType {
 public:
  // Empty for a type that holds no weights, such as I32.
  static std::optional<NumberType> named(std::string_view dtype);

  bool is_quantized() const { return layout_->block_values > 1; }
  // Set if backends can multiply it as it is.
  std::optional<accel::GridFormat> grid() const;
  // Counts of values are always whole blocks.
  Bytes bytes_of(Bytes values) const { return values / layout_->block_values * layout_->block_bytes; }

  void decode(const std::byte* stored, std::span<float> values, const accel::VectorMath& math) const;
  // For a type with a grid: reads at most kGridBlock values. False if a scale is damaged.
  bool read_grid_block(const std::byte* stored, int values, accel::GridBlock& block) const;

 private:
  const execution::GgmlType* layout_ = nullptr;
  const ggml::GridType* grid_ = nullptr;
  ggml::DecodeBlock decode_block_ = nullptr;
};

}  // namespace quire::models
