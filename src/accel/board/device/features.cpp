#include "accel/board/device/features.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "accel/board/sizes.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

bool has_extension(const Vulkan& vk, VkPhysicalDevice device, std::string_view name) {
  std::uint32_t count = 0;
  if (vk.vkEnumerateDeviceExtensionProperties(device, nullptr, &count, nullptr) < 0) return false;
  std::vector<VkExtensionProperties> extensions(count);
  if (vk.vkEnumerateDeviceExtensionProperties(device, nullptr, &count, extensions.data()) < 0) return false;
  return std::ranges::any_of(extensions, [&](const VkExtensionProperties& one) { return name == one.extensionName; });
}

template <typename Features>
Features features_of(const Vulkan& vk, VkPhysicalDevice device, Features wanted) {
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &wanted};
  vk.vkGetPhysicalDeviceFeatures2(device, &all);
  return wanted;
}

// A software device emulates shared memory one invocation at a time, which makes texels several times faster there.
bool chooses_texels(const PhysicalDevice& device, std::optional<BoardShaders> asked) {
  const std::uint32_t most = device.properties.limits.maxTexelBufferElements;
  const bool able = most >= kBindingBytes / sizeof(std::uint16_t);
  if (asked == BoardShaders::texel && !able) {
    fail(Fault::usage, "{} reaches only {} texels of a buffer: use --board-shaders shared", device.name(), most);
  }
  return asked ? asked == BoardShaders::texel : able && device.runs_in_software();
}

bool has_subgroup_sums(const Vulkan& vk, const PhysicalDevice& device) {
  const auto subgroups = properties_of<VkPhysicalDeviceSubgroupProperties>(
      vk, device.handle, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  return (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
         (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) != 0;
}

// A driver may offer the instruction and emulate it in integers, which most hardware multiplies slower than floats.
bool has_quick_dot(const Vulkan& vk, const PhysicalDevice& device) {
  if (!has_extension(vk, device.handle, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) return false;
  if (features_of(vk, device.handle, EnabledFeatures(kNone).dot).shaderIntegerDotProduct == VK_FALSE) return false;
  const auto dot = properties_of<VkPhysicalDeviceShaderIntegerDotProductProperties>(
      vk, device.handle, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
  return dot.integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE || device.runs_in_software();
}

bool has_addresses(const Vulkan& vk, const PhysicalDevice& device) {
  return has_extension(vk, device.handle, VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME) &&
         features_of(vk, device.handle, EnabledFeatures(kNone).addresses).bufferDeviceAddress == VK_TRUE;
}

}  // namespace

unsigned choose_features(const Vulkan& vk, const PhysicalDevice& device, const BoardOptions& options) {
  if (options.shaders == BoardShaders::baseline) return kNone;
  unsigned features = kNone;
  if (chooses_texels(device, options.shaders)) features |= kTexels;
  if (has_subgroup_sums(vk, device)) features |= kSubgroups;
  if (has_quick_dot(vk, device)) features |= kDot;
  if (options.attention == BoardAttention::device && has_addresses(vk, device)) features |= kAddresses;
  return features;
}

std::vector<std::string> names_of_features(unsigned features) {
  constexpr std::pair<Feature, const char*> kNames[]{
      {kTexels, "texels"}, {kSubgroups, "subgroup_sums"}, {kDot, "integer_dot"}, {kAddresses, "buffer_addresses"}};
  std::vector<std::string> names;
  for (const auto& [feature, name] : kNames) {
    if ((features & feature) != 0) names.emplace_back(name);
  }
  return names;
}

EnabledFeatures::EnabledFeatures(unsigned features) {
  if ((features & kDot) != 0) {
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    dot.shaderIntegerDotProduct = VK_TRUE;
    dot.pNext = std::exchange(chain, &dot);
  }
  if ((features & kAddresses) != 0) {
    extensions.push_back(VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME);
    addresses.bufferDeviceAddress = VK_TRUE;
    addresses.pNext = std::exchange(chain, &addresses);
  }
}

}  // namespace quire::accel::board
