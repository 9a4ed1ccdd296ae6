#include "accel/board/device/device.h"

#include <algorithm>
#include <array>

#include "accel/board/device/device_lock.h"
#include "accel/board/sizes.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

// Vulkan promises each buffer a coherent host type and a device-local one, and lists the plainer types first.
std::uint32_t memory_type(const Device& device, std::uint32_t allowed, Memory::Place place) {
  constexpr VkMemoryPropertyFlags kMappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  using Wishes = std::array<VkMemoryPropertyFlags, 2>;
  const Wishes wishes = place == Memory::Place::host ? Wishes{kMappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kMappable}
                                                     : Wishes{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  VkPhysicalDeviceMemoryProperties memory;
  device.vk().vkGetPhysicalDeviceMemoryProperties(device.physical().handle, &memory);
  for (const VkMemoryPropertyFlags wish : wishes) {
    for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & wish) == wish) return type;
    }
  }
  fail(Fault::unavailable, "{} has no memory that the host can map", device.name());
}

}  // namespace

Device::Device(const BoardOptions& options)
    : lock_(lock_device(options.lock, options.wait)),
      instance_(options.debug),
      physical_(instance_.choose(options.device)),
      features_(choose_features(vk(), physical_, options)),
      pool_limit_(options.pool) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = physical_.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const EnabledFeatures enabled(features_);
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = enabled.chain,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<std::uint32_t>(enabled.extensions.size()),
                                .ppEnabledExtensionNames = enabled.extensions.data()};
  check(vk().vkCreateDevice(physical_.handle, &info, nullptr, &handle_), "opening it");
}

Device::~Device() {
  if (lost()) {
    instance_.abandon();
  } else {
    vk().vkDestroyDevice(handle_, nullptr);
  }
}

void Device::check(VkResult result, const char* doing) {
  if (result != VK_SUCCESS) lose(fmt::format("{} while {}", result_name(result), doing));
  if (instance_.complaints() > 0) lose("the validation layer complained");
}

void Device::lose(const std::string& cause) {
  if (!lost()) loss_ = fmt::format("the board's device, {}, has failed: {}", name(), cause);
  lost_ = true;
  throw Error(Fault::unavailable, loss_);
}

void Device::require_alive() const {
  if (lost()) throw Error(Fault::unavailable, loss_);
}

Memory::Memory(std::shared_ptr<Device> device, Bytes bytes, Place place)
    : device_(std::move(device)), charge_(place == Place::kv_block ? bytes : pool_charge(bytes)) {
  Device& owner = *device_;
  owner.require_alive();
  if (place != Place::kv_block && owner.pool_used_ + charge_ > owner.pool_limit_) {
    reject("the board's pool of {} has {} left, and {} more is needed: raise --board-pool",
           format_bytes(owner.pool_limit_),
           format_bytes(owner.pool_limit_ - std::min<Bytes>(owner.pool_limit_, owner.pool_used_)),
           format_bytes(charge_));
  }
  const Vulkan& vk = owner.vk();
  const bool addressed = place == Place::kv_block && owner.uses(kAddresses);
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = bytes,
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (addressed) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  owner.check(vk.vkCreateBuffer(owner.handle(), &info, nullptr, &buffer_), "making a buffer");
  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(owner.handle(), buffer_, &needs);
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                        .pNext = addressed ? &flags : nullptr,
                                        .allocationSize = needs.size,
                                        .memoryTypeIndex = memory_type(owner, needs.memoryTypeBits, place)};
  const std::string allocating =
      fmt::format("allocating {} beside {}", format_bytes(needs.size), format_bytes(owner.pool_used_));
  owner.check(vk.vkAllocateMemory(owner.handle(), &allocation, nullptr, &memory_), allocating.c_str());
  owner.check(vk.vkBindBufferMemory(owner.handle(), buffer_, memory_, 0), "binding a buffer");
  if (place == Place::host) {
    owner.check(vk.vkMapMemory(owner.handle(), memory_, 0, VK_WHOLE_SIZE, 0, &mapped_), "mapping a buffer");
  }
  if (addressed) {
    const VkBufferDeviceAddressInfo asked{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffer_};
    address_ = vk.vkGetBufferDeviceAddressKHR(owner.handle(), &asked);
  }
  owner.pool_used_ += charge_;
}

Memory::~Memory() {
  if (device_->lost()) return;
  device_->vk().vkDestroyBuffer(device_->handle(), buffer_, nullptr);
  device_->vk().vkFreeMemory(device_->handle(), memory_, nullptr);
  device_->pool_used_ -= charge_;
}

}  // namespace quire::accel::board
