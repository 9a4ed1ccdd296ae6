#pragma once

#include <span>
#include <vector>

#include "accel/board/device/pipelines.h"

namespace quire::accel::board {

// The elements of a product's first two bindings.
using TexelFormats = std::array<VkFormat, kTexelBindings>;

// The descriptor sets of one recording, however long it is.
class Descriptors {
 public:
  Descriptors(Device& device, VkDescriptorSetLayout layout) : device_(device), layout_(layout) {}
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;
  ~Descriptors();

  // With `texels`, the first two bindings get views of those formats too.
  VkDescriptorSet describe(std::span<const Range> bindings, std::optional<TexelFormats> texels);
  // Once the device has done with them.
  void reset();

 private:
  VkDescriptorSet allocate_set();
  void describe_texels(VkDescriptorSet set, std::uint32_t binding, const Range& range, VkFormat format);
  void destroy_views();

  Device& device_;
  VkDescriptorSetLayout layout_;
  std::vector<VkDescriptorPool> pools_;
  std::size_t sets_ = 0;  // in use, which fill the pools in order
  std::vector<VkBufferView> views_;
};

}  // namespace quire::accel::board
