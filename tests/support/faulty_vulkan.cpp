// A libvulkan.so.1 that passes every call to the real loader, until the file named by FAULTY_VULKAN_ORDER holds the
// name of one of the functions below. That function then fails as a broken device would make it.

#include <dlfcn.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace {

template <typename Function, VkResult kFailure>
struct Faulty;

template <VkResult kFailure, typename... Arguments>
struct Faulty<VkResult (*)(Arguments...), kFailure> {
  static inline std::string name;
  static inline PFN_vkVoidFunction real = nullptr;

  static VkResult call(Arguments... arguments) {
    std::string order;
    std::ifstream(std::getenv("FAULTY_VULKAN_ORDER")) >> order;
    return order == name ? kFailure : reinterpret_cast<decltype(&call)>(real)(arguments...);
  }

  static PFN_vkVoidFunction wrap(const std::string& function_name, PFN_vkVoidFunction function) {
    name = function_name;
    real = function;
    return reinterpret_cast<PFN_vkVoidFunction>(&call);
  }
};

}  // namespace

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* function) {
  static const auto find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(dlopen(REAL_VULKAN, RTLD_NOW), "vkGetInstanceProcAddr"));
  const PFN_vkVoidFunction real = find(instance, function);
  const std::string name = function;
  if (name == "vkQueueSubmit") return Faulty<PFN_vkQueueSubmit, VK_ERROR_DEVICE_LOST>::wrap(name, real);
  if (name == "vkWaitForFences") return Faulty<PFN_vkWaitForFences, VK_TIMEOUT>::wrap(name, real);
  if (name == "vkAllocateMemory") return Faulty<PFN_vkAllocateMemory, VK_ERROR_OUT_OF_DEVICE_MEMORY>::wrap(name, real);
  if (name == "vkAllocateDescriptorSets") {
    return Faulty<PFN_vkAllocateDescriptorSets, VK_ERROR_OUT_OF_DEVICE_MEMORY>::wrap(name, real);
  }
  return real;
}
