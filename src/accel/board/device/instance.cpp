#include "accel/board/device/instance.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"

namespace quire::accel::board {
namespace {

constexpr const char* kInstallDriver =
    "install libvulkan1 and the device's driver (mesa-vulkan-drivers has most), or use --backend cpu";

// Never closed: drivers leave threads and exit handlers behind.
PFN_vkGetInstanceProcAddr open_loader() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) fail(Fault::unavailable, "the board needs Vulkan ({}): {}", dlerror(), kInstallDriver);
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

VkBool32 count_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                         const VkDebugUtilsMessengerCallbackDataEXT* data, void* count) {
  spdlog::error("Vulkan validation: {}", data->pMessage);
  ++*static_cast<std::atomic<int>*>(count);
  return VK_FALSE;
}

int rank_of(const PhysicalDevice& device) {
  constexpr std::array kWorstFirst{VK_PHYSICAL_DEVICE_TYPE_CPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
                                   VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU};
  return static_cast<int>(std::ranges::find(kWorstFirst, device.properties.deviceType) - kWorstFirst.begin());
}

std::optional<std::uint32_t> compute_family(const Vulkan& vk, VkPhysicalDevice device) {
  std::uint32_t count = 0;
  vk.vkGetPhysicalDeviceQueueFamilyProperties(device, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families.data());
  for (std::uint32_t family = 0; family < count; ++family) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return family;
  }
  return std::nullopt;
}

}  // namespace

std::string result_name(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "VK_ERROR_OUT_OF_HOST_MEMORY";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "VK_ERROR_OUT_OF_DEVICE_MEMORY";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "VK_ERROR_INITIALIZATION_FAILED";
    case VK_ERROR_DEVICE_LOST:
      return "VK_ERROR_DEVICE_LOST";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "VK_ERROR_INCOMPATIBLE_DRIVER";
    default:
      return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

Instance::Instance(bool debug) {
  const PFN_vkGetInstanceProcAddr find = open_loader();
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "quire", .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  constexpr const char* kLayer = "VK_LAYER_KHRONOS_validation";
  constexpr std::array kExtensions{VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  constexpr VkValidationFeatureEnableEXT kHazards = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT, nullptr, 1, &kHazards};
  if (debug) {
    info = {info.sType, &features, 0, &application, 1, &kLayer, kExtensions.size(), kExtensions.data()};
  }
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  const VkResult result = create(&info, nullptr, &handle_);
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    fail(Fault::unavailable, "{} is missing: install vulkan-validationlayers", kLayer);
  }
  if (result != VK_SUCCESS) {
    fail(Fault::unavailable, "the board found no Vulkan driver ({}): {}", result_name(result), kInstallDriver);
  }
#define QUIRE_LOAD(name) vk_.name = reinterpret_cast<PFN_##name>(find(handle_, #name));
  QUIRE_VULKAN_FUNCTIONS(QUIRE_LOAD)
#undef QUIRE_LOAD
  if (!debug) return;
  const VkDebugUtilsMessengerCreateInfoEXT listener{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
                                                    .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                                                                       VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
                                                    .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
                                                    .pfnUserCallback = count_complaint,
                                                    .pUserData = &complaints_};
  if (vk_.vkCreateDebugUtilsMessengerEXT(handle_, &listener, nullptr, &messenger_) != VK_SUCCESS) {
    fail(Fault::unavailable, "cannot listen to {}", kLayer);
  }
}

Instance::~Instance() {
  if (handle_ == VK_NULL_HANDLE) return;
  if (messenger_ != VK_NULL_HANDLE) vk_.vkDestroyDebugUtilsMessengerEXT(handle_, messenger_, nullptr);
  vk_.vkDestroyInstance(handle_, nullptr);
}

PhysicalDevice Instance::choose(std::optional<int> number) const {
  std::uint32_t count = 0;
  if (vk_.vkEnumeratePhysicalDevices(handle_, &count, nullptr) < 0) count = 0;
  std::vector<VkPhysicalDevice> handles(count);
  if (count == 0 || vk_.vkEnumeratePhysicalDevices(handle_, &count, handles.data()) < 0) {
    fail(Fault::unavailable, "the board found no Vulkan device: {}", kInstallDriver);
  }
  std::vector<PhysicalDevice> candidates;
  std::vector<std::string> listing;
  for (int index = 0; index < static_cast<int>(count); ++index) {
    PhysicalDevice device{handles[index]};
    vk_.vkGetPhysicalDeviceProperties(device.handle, &device.properties);
    const std::optional<std::uint32_t> family = compute_family(vk_, device.handle);
    const bool usable = family && device.properties.apiVersion >= VK_API_VERSION_1_1;
    listing.push_back(fmt::format("{} is {}{}", index, device.properties.deviceName,
                                  usable ? "" : ", which lacks Vulkan 1.1 compute"));
    device.queue_family = family.value_or(0);
    if (usable && number.value_or(index) == index) candidates.push_back(device);
  }
  if (candidates.empty() && number) {
    fail(Fault::usage, "--board-device {} names no usable device: {}", *number, fmt::join(listing, "; "));
  }
  if (candidates.empty()) fail(Fault::unavailable, "the board found no usable device: {}", fmt::join(listing, "; "));
  return std::ranges::max(candidates, {}, rank_of);
}

}  // namespace quire::accel::board
