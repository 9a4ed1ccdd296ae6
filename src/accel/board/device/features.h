#pragma once

#include <string>
#include <vector>

#include "accel/board/device/instance.h"
#include "accel/options.h"

namespace quire::accel::board {

// What a shader may use beyond Vulkan 1.1's minimum: see shaders/common/workgroup.glsl. A set of them is a mask.
enum Feature : unsigned { kNone = 0, kTexels = 1, kSubgroups = 2, kDot = 4, kAddresses = 8 };

// Those that the device has, and gains by.
unsigned choose_features(const Vulkan& vk, const PhysicalDevice& device, const BoardOptions& options);

std::vector<std::string> names_of_features(unsigned features);

// What vkCreateDevice() must be told of them. It points into itself.
struct EnabledFeatures {
  explicit EnabledFeatures(unsigned features);
  EnabledFeatures(const EnabledFeatures&) = delete;
  EnabledFeatures& operator=(const EnabledFeatures&) = delete;

  std::vector<const char*> extensions;
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES};
  void* chain = nullptr;
};

}  // namespace quire::accel::board
