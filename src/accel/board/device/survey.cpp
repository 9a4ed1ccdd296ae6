#include <fmt/format.h>

#include <algorithm>

#include "accel/board/board.h"
#include "accel/board/device/queue.h"
#include "accel/board/sizes.h"
#include "base/error.h"

// What can be found out about a device before any model runs on it.
namespace quire::accel::board {
namespace {

std::string driver_of(const Device& device) {
  const VkPhysicalDeviceProperties& plain = device.physical().properties;
  const std::string api =
      fmt::format("Vulkan {}.{}", VK_API_VERSION_MAJOR(plain.apiVersion), VK_API_VERSION_MINOR(plain.apiVersion));
  const auto driver = properties_of<VkPhysicalDeviceDriverProperties>(
      device.vk(), device.physical().handle, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
  if (driver.driverName[0] == '\0') return fmt::format("version {}, {}", plain.driverVersion, api);
  return fmt::format("{} {}, {}", driver.driverName, driver.driverInfo, api);
}

Bytes largest_heap(const Vulkan& vk, const PhysicalDevice& device) {
  VkPhysicalDeviceMemoryProperties memory;
  vk.vkGetPhysicalDeviceMemoryProperties(device.handle, &memory);
  Bytes largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max(largest, heap.size);
  }
  return largest;
}

// The bytes are several times any cache, and are not all alike, since some devices compress their memory.
double read_bandwidth(Queue& queue, Bytes bytes) {
  std::vector<Range> buffers;
  std::uint32_t noise = 1;
  for (Bytes taken = 0; taken < bytes; taken += kBindingBytes) {
    const Range& buffer = buffers.emplace_back(queue.allocate(kBindingBytes));
    for (Bytes filled = 0; filled < buffer.bytes; filled += kStagingBytes) {
      auto* words = reinterpret_cast<std::uint32_t*>(queue.upload(buffer.part(filled, kStagingBytes)));
      std::generate_n(words, kStagingBytes / sizeof noise, [&] { return noise *= 0x2c9277b5; });
    }
  }
  // As in shaders/common/read_memory.comp: 128 invocations each read 16 bytes in a round.
  constexpr int kRounds = 16;
  constexpr int kWorkgroups = kBindingBytes / (Bytes{128} * 16 * kRounds);
  const auto seconds_for = [&](int passes) {
    queue.submit();
    const double before = queue.usage().traffic.waiting_seconds;
    for (int pass = 0; pass < passes; ++pass) {
      for (const Range& buffer : buffers)
        queue.dispatch({Dispatch::read_memory}, {buffer, queue.scratch()}, kRounds, {kWorkgroups});
    }
    queue.submit();
    return (queue.usage().traffic.waiting_seconds - before) / passes;
  };
  // The first pass wakes the device, and the second tells how many fill a tenth of a second.
  seconds_for(1);
  const int passes = static_cast<int>(std::clamp(0.1 / seconds_for(1), 1., 500.));
  const double fastest = std::min({seconds_for(passes), seconds_for(passes), seconds_for(passes)});
  return static_cast<double>(buffers.size() * kBindingBytes) / fastest;
}

}  // namespace

DeviceLimits limits_of_device(const BoardOptions& options) {
  try {
    const Instance instance(/*debug=*/false);
    const PhysicalDevice device = instance.choose(options.device);
    return {device.has_own_memory() ? std::optional(largest_heap(instance.vk(), device)) : std::nullopt,
            device.properties.limits.maxMemoryAllocationCount};
  } catch (const Error&) {
    // An estimate for a board that is not here. Opening the backend reports the cause.
    return {};
  }
}

DeviceSurvey survey_device(BoardOptions options) {
  constexpr Bytes kMostReadBytes = 4 * kBindingBytes;
  options.pool = kCommonBytes + kMostReadBytes;
  options.attention = BoardAttention::device;
  Queue queue(options);
  const Device& device = queue.device();
  const Bytes memory = largest_heap(device.vk(), device.physical());
  return {.name = device.name(),
          .driver = driver_of(device),
          .runs_in_software = device.physical().runs_in_software(),
          .has_own_memory = device.physical().has_own_memory(),
          .features = names_of_features(device.features()),
          .memory = memory,
          .read_bytes_per_second = read_bandwidth(queue, std::min(kMostReadBytes, memory / 8))};
}

}  // namespace quire::accel::board
