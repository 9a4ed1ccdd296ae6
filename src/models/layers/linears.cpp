#include "models/layers/linears.h"

#include <utility>

#include "base/progress.h"
#include "models/weight_count.h"

namespace quire::models {

LinearId LinearSpecs::add(accel::LinearSpec spec) {
  specs.push_back(std::move(spec));
  return static_cast<LinearId>(specs.size()) - 1;
}

void PackedLinears::apply(accel::Backend& backend, LinearId linear, accel::Rows input, accel::Rows output) const {
  // The last layer of one step is followed by the first of the next.
  const accel::Linear* next = linears_[(linear + 1) % linears_.size()].get();
  backend.linear(*linears_[linear], input, output, next);
}

LinearPacker::LinearPacker(accel::Allocator& allocator, LinearSpecs specs, PackedCache& cache)
    : allocator_(allocator), cache_(cache), packed_(specs.specs.size()) {
  for (accel::LinearSpec& spec : specs.specs) unpacked_.emplace_back(std::move(spec));
}

std::unique_ptr<accel::Linear> LinearPacker::pack(const accel::LinearSpec& spec) {
  if (cache_.restores()) return allocator_.reserve(spec);
  std::unique_ptr<accel::Linear> linear = allocator_.pack(spec);
  Progress::add_to_done(count_weights(spec));
  return linear;
}

void LinearPacker::calibrate_and_apply(accel::Backend& backend, LinearId linear, accel::Rows input,
                                       accel::Rows output) {
  std::optional<accel::LinearSpec>& spec = unpacked_[linear];
  if (spec) {
    const accel::HostRows rows = backend.read(input);
    for (int row = 0; row < input.count; ++row) spec->samples.emplace_back(rows[row], rows[row] + spec->inputs());
    packed_[linear] = pack(*spec);
    spec.reset();
  }
  backend.linear(*packed_[linear], input, output);
}

void LinearPacker::pack_remaining() {
  for (std::size_t linear = 0; linear < unpacked_.size(); ++linear) {
    std::optional<accel::LinearSpec>& spec = unpacked_[linear];
    if (spec) packed_[linear] = pack(*spec);
    spec.reset();
  }
}

LinearId LinearPacker::append(const accel::LinearSpec& spec) {
  packed_.push_back(pack(spec));
  return static_cast<LinearId>(packed_.size()) - 1;
}

PackedLinears LinearPacker::finish() && {
  pack_remaining();
  for (const std::unique_ptr<accel::Linear>& linear : packed_) {
    // A Meter makes none.
    if (linear) cache_.transfer(linear->memory());
  }
  return PackedLinears({std::make_move_iterator(packed_.begin()), std::make_move_iterator(packed_.end())});
}

}  // namespace quire::models
