#pragma once

#include <initializer_list>
#include <mutex>
#include <span>
#include <vector>

#include "accel/board/pipelines.h"

namespace quire::accel::board {

struct Workgroups {
  int x = 1;
  int y = 1;
  int z = 1;
  std::uint64_t multiplications = 0;  // in all of them
};

// The elements of a product's first two bindings.
using TexelFormats = std::array<VkFormat, kTexelBindings>;

// Records commands, each after the one before it, and submits them together when a result is needed.
class Queue {
 public:
  explicit Queue(const BoardOptions& options);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  Range allocate(Bytes bytes);
  // kScratchBytes, for use within one operation.
  const Range& scratch() const { return scratch_; }

  void zero(const Range& target);
  // Both take at most kStagingBytes, and their memory is the caller's until the next call: to fill, or to read.
  std::byte* upload(const Range& target);
  const std::byte* download(const Range& source);

  template <typename Constants>
  void dispatch(Dispatch kind, std::initializer_list<Range> bindings, const Constants& constants, Workgroups groups,
                std::optional<TexelFormats> operands = std::nullopt) {
    static_assert(sizeof constants <= kMostConstantBytes);
    record_dispatch(kind, bindings, std::as_bytes(std::span(&constants, 1)), groups, operands);
  }

  // Runs what has been recorded, if anything, and waits for it.
  void submit();

  const Device& device() const { return *device_; }
  // Safe from any thread.
  DeviceUsage usage() const;

 private:
  void record_dispatch(Dispatch kind, std::initializer_list<Range> bindings, std::span<const std::byte> constants,
                       Workgroups groups, std::optional<TexelFormats> operands);
  VkDescriptorSet describe(std::initializer_list<Range> bindings);
  void describe_texels(VkDescriptorSet set, std::uint32_t binding, const Range& range, VkFormat format);
  void destroy_views();
  void begin_command(std::initializer_list<Range> used);
  void barrier(VkPipelineStageFlags next_stages, VkAccessFlags next_accesses);
  Range copy_through_staging(const Range& range, bool to_device);

  std::shared_ptr<Device> device_;
  const Vulkan& vk_;
  double timeout_seconds_;
  bool texels_;
  Range staging_;
  Range scratch_;
  Pipelines pipelines_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandPool command_pool_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  VkDescriptorPool descriptors_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;

  // Of the commands not yet submitted.
  struct Recording {
    std::uint32_t commands = 0;
    Bytes staged = 0;
    std::uint64_t multiplications = 0;
  } recording_;
  std::vector<Range> in_use_;
  std::vector<VkBufferView> views_;

  DeviceTraffic traffic_;
  mutable std::mutex published_mutex_;
  DeviceTraffic published_;
};

}  // namespace quire::accel::board
