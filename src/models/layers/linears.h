#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "accel/backend.h"
#include "models/weights/packed_cache.h"

// A network's linear layers are kept in one table, in the order in which a forward pass uses them, and its other
// layers name them by index. So one description of the network serves before and after its weights are packed.
namespace quire::models {

using LinearId = int;

// Computes one linear layer of a table.
using ApplyLinear = std::function<void(LinearId linear, accel::Rows input, accel::Rows output)>;

// The table before loading. No matrix has been read.
struct LinearSpecs {
  LinearId add(accel::LinearSpec spec);

  std::vector<accel::LinearSpec> specs;
};

// The table after loading. It never changes.
class PackedLinears {
 public:
  explicit PackedLinears(std::vector<std::unique_ptr<const accel::Linear>> linears) : linears_(std::move(linears)) {}

  // Also tells the backend which layer comes next, so that it can prefetch the weights.
  void apply(accel::Backend& backend, LinearId linear, accel::Rows input, accel::Rows output) const;
  const accel::Linear& operator[](LinearId linear) const { return *linears_[linear]; }
  // Null if a Meter made the table.
  const accel::Linear* address_of(LinearId linear) const { return linears_[linear].get(); }

 private:
  std::vector<std::unique_ptr<const accel::Linear>> linears_;
};

// How a forward pass gets at its table.
struct LinearCalls {
  ApplyLinear apply;
  const PackedLinears* packed = nullptr;  // null while the table is being calibrated
};

// Loads a table. Each spec is let go once it is packed, with any copy that its matrices hold.
class LinearPacker {
 public:
  // A cache that restores spares all packing: the layers then have no values until finish().
  LinearPacker(accel::Allocator& allocator, LinearSpecs specs, PackedCache& cache);

  // For a calibration pass. A layer that is not packed yet is first packed with `input` as its samples, so each is
  // fitted to what the rounded layers before it really produce.
  void calibrate_and_apply(accel::Backend& backend, LinearId linear, accel::Rows input, accel::Rows output);
  // Packs, without samples, every layer that is not packed yet.
  void pack_remaining();
  // Packs one more layer at once, at the end of the table.
  LinearId append(const accel::LinearSpec& spec);
  PackedLinears finish() &&;

 private:
  std::unique_ptr<accel::Linear> pack(const accel::LinearSpec& spec);

  accel::Allocator& allocator_;
  PackedCache& cache_;
  std::vector<std::optional<accel::LinearSpec>> unpacked_;  // [linear]; empty once packed
  std::vector<std::unique_ptr<accel::Linear>> packed_;      // [linear]
};

}  // namespace quire::models
