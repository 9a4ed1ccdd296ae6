#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "accel/board/instance.h"
#include "accel/options.h"
#include "base/file.h"

namespace quire::accel::board {

// The locked and opened device, its pool's ledger, and whether it still answers.
class Device {
 public:
  explicit Device(const BoardOptions& options);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const Vulkan& vk() const { return instance_.vk(); }
  VkDevice handle() const { return handle_; }
  const PhysicalDevice& physical() const { return physical_; }
  bool runs_in_software() const { return physical_.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  std::string name() const { return physical_.properties.deviceName; }

  // Any failure of the driver loses the device for good, and throws `unavailable`, as every later call then does.
  void check(VkResult result, const char* doing);
  [[noreturn]] void lose(const std::string& cause);
  void require_alive() const;
  // Nothing of a lost device is destroyed, since it may still be in use and the driver might wait for it.
  bool lost() const { return !loss_.empty(); }

  Bytes pool_limit() const { return pool_limit_; }
  Bytes pool_used() const { return pool_used_; }

 private:
  friend class Memory;

  File lock_;
  Instance instance_;
  PhysicalDevice physical_;
  VkDevice handle_ = VK_NULL_HANDLE;
  std::string loss_;
  Bytes pool_limit_;
  std::atomic<Bytes> pool_used_ = 0;
};

// One buffer with its memory, charged to the pool.
class Memory {
 public:
  enum class Place { device, host };

  Memory(std::shared_ptr<Device> device, Bytes bytes, Place place);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  VkBuffer buffer() const { return buffer_; }
  // With Place::host. Coherent, but on some boards not cached: pass over it once, in order.
  std::byte* mapped() const { return static_cast<std::byte*>(mapped_); }

 private:
  std::shared_ptr<Device> device_;
  Bytes charge_;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  void* mapped_ = nullptr;
};

// Part of a Memory, which it keeps alive.
struct Range {
  std::shared_ptr<const Memory> memory;
  Bytes offset = 0;
  Bytes bytes = 0;

  Range part(Bytes from, Bytes count) const { return {memory, offset + from, count}; }
};

}  // namespace quire::accel::board
