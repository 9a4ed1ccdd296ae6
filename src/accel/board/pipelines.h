#pragma once

#include <array>

#include "accel/board/device.h"
#include "accel/device_usage.h"

namespace quire::accel::board {

// The least of each that Vulkan allows a device to have.
inline constexpr std::uint32_t kMostBindings = 4;
inline constexpr std::uint32_t kMostConstantBytes = 128;
// After those come the texel views of a product's two operands.
inline constexpr std::uint32_t kTexelBindings = 2;

// The compiled shaders. All share one layout.
class Pipelines {
 public:
  Pipelines(Device& device, bool texels);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  VkDescriptorSetLayout set_layout() const { return set_layout_; }
  VkPipelineLayout layout() const { return layout_; }
  VkPipeline operator[](Dispatch kind) const { return pipelines_[static_cast<int>(kind)]; }

 private:
  Device& device_;
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  std::array<VkPipeline, kDispatchNames.size()> pipelines_{};
};

}  // namespace quire::accel::board
