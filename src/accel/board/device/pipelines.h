#pragma once

#include <array>
#include <compare>
#include <map>

#include "accel/board/device/device.h"
#include "accel/device_usage.h"

namespace quire::accel::board {

// The least of each that Vulkan allows a device to have.
inline constexpr std::uint32_t kMostBindings = 4;
inline constexpr std::uint32_t kMostConstantBytes = 128;
// After those come the texel views of a product's two operands.
inline constexpr std::uint32_t kTexelBindings = 2;

// A shader, with the values of its specialisation constants in the order of their ids.
struct Shader {
  Dispatch kind;
  std::array<std::uint32_t, 3> constants{};

  auto operator<=>(const Shader&) const = default;
};

// The shaders, each compiled for the device's features when it is first needed. All share one layout.
class Pipelines {
 public:
  explicit Pipelines(Device& device);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  VkDescriptorSetLayout set_layout() const { return set_layout_; }
  VkPipelineLayout layout() const { return layout_; }
  VkPipeline operator[](const Shader& shader);

 private:
  Device& device_;
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  std::map<Shader, VkPipeline> pipelines_;
};

}  // namespace quire::accel::board
