#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <atomic>
#include <optional>
#include <string>

// clang-format off
#define QUIRE_VULKAN_FUNCTIONS(X) \
  X(vkDestroyInstance) X(vkEnumeratePhysicalDevices) X(vkGetPhysicalDeviceProperties) \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkCreateDebugUtilsMessengerEXT) X(vkDestroyDebugUtilsMessengerEXT) X(vkCreateDevice) X(vkDestroyDevice) \
  X(vkGetDeviceQueue) X(vkCreateBuffer) X(vkDestroyBuffer) X(vkGetBufferMemoryRequirements) X(vkAllocateMemory) \
  X(vkFreeMemory) X(vkBindBufferMemory) X(vkMapMemory) X(vkCreateShaderModule) X(vkDestroyShaderModule) \
  X(vkCreateDescriptorSetLayout) X(vkDestroyDescriptorSetLayout) X(vkCreatePipelineLayout) \
  X(vkDestroyPipelineLayout) X(vkCreateComputePipelines) X(vkDestroyPipeline) X(vkCreateDescriptorPool) \
  X(vkDestroyDescriptorPool) X(vkResetDescriptorPool) X(vkAllocateDescriptorSets) X(vkUpdateDescriptorSets) \
  X(vkCreateCommandPool) X(vkDestroyCommandPool) X(vkResetCommandPool) X(vkAllocateCommandBuffers) \
  X(vkBeginCommandBuffer) X(vkEndCommandBuffer) X(vkCmdPipelineBarrier) X(vkCmdCopyBuffer) X(vkCmdFillBuffer) \
  X(vkCmdBindPipeline) X(vkCmdBindDescriptorSets) X(vkCmdPushConstants) X(vkCmdDispatch) X(vkCreateFence) \
  X(vkDestroyFence) X(vkResetFences) X(vkWaitForFences) X(vkQueueSubmit) \
  X(vkCreateBufferView) X(vkDestroyBufferView) X(vkEnumerateDeviceExtensionProperties) \
  X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceFeatures2) X(vkGetBufferDeviceAddressKHR)
// clang-format on

namespace quire::accel::board {

struct Vulkan {
#define QUIRE_DECLARE(name) PFN_##name name = nullptr;
  QUIRE_VULKAN_FUNCTIONS(QUIRE_DECLARE)
#undef QUIRE_DECLARE
};

std::string result_name(VkResult result);

struct PhysicalDevice {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  std::uint32_t queue_family;

  std::string name() const { return properties.deviceName; }
  bool runs_in_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  bool has_own_memory() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU; }
};

// A driver leaves them zeroed unless it knows their type.
template <typename Properties>
Properties properties_of(const Vulkan& vk, VkPhysicalDevice device, VkStructureType type) {
  Properties wanted{type};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &wanted};
  vk.vkGetPhysicalDeviceProperties2(device, &all);
  return wanted;
}

// The Vulkan loader, opened at run time so that quire starts on machines without one.
class Instance {
 public:
  explicit Instance(bool debug);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  const Vulkan& vk() const { return vk_; }
  // By the loader's number, or else the most capable.
  PhysicalDevice choose(std::optional<int> number) const;
  // The validation layer's warnings and errors, which are also logged.
  int complaints() const { return complaints_; }
  // For a device that may still be running: destroying it, or its instance, could wait for ever.
  void abandon() { handle_ = VK_NULL_HANDLE; }

 private:
  Vulkan vk_;
  VkInstance handle_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  std::atomic<int> complaints_ = 0;
};

}  // namespace quire::accel::board
