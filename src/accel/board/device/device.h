#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "accel/board/device/features.h"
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
  std::string name() const { return physical_.name(); }
  unsigned features() const { return features_; }
  bool uses(Feature feature) const { return (features_ & feature) != 0; }

  // Any failure of the driver loses the device for good, and throws `unavailable`, as every later call then does.
  void check(VkResult result, const char* doing);
  [[noreturn]] void lose(const std::string& cause);
  void require_alive() const;
  // Nothing of a lost device is destroyed, since it may still be in use and the driver might wait for it.
  bool lost() const { return lost_; }

  Bytes pool_limit() const { return pool_limit_; }
  Bytes pool_used() const { return pool_used_; }

 private:
  friend class Memory;

  File lock_;
  Instance instance_;
  PhysicalDevice physical_;
  unsigned features_;
  VkDevice handle_ = VK_NULL_HANDLE;
  std::atomic<bool> lost_ = false;
  std::string loss_;
  Bytes pool_limit_;
  std::atomic<Bytes> pool_used_ = 0;
};

// One buffer with its memory, charged to the pool. Any thread may destroy it.
class Memory {
 public:
  // A KV block is on the device. The engine's budget has made room for it, so the pool counts it and never refuses it.
  enum class Place { device, host, kv_block };

  Memory(std::shared_ptr<Device> device, Bytes bytes, Place place);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  VkBuffer buffer() const { return buffer_; }
  // With Place::host. Coherent, but on some boards not cached: pass over it once, in order.
  std::byte* mapped() const { return static_cast<std::byte*>(mapped_); }
  // Of a KV block, on a device that uses addresses. Otherwise 0.
  VkDeviceAddress address() const { return address_; }

 private:
  std::shared_ptr<Device> device_;
  Bytes charge_;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  void* mapped_ = nullptr;
  VkDeviceAddress address_ = 0;
};

// Part of a Memory, which it keeps alive.
struct Range {
  std::shared_ptr<const Memory> memory;
  Bytes offset = 0;
  Bytes bytes = 0;

  Range part(Bytes from, Bytes count) const { return {memory, offset + from, count}; }
};

}  // namespace quire::accel::board
