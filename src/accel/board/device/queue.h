#pragma once

#include <functional>
#include <initializer_list>
#include <mutex>
#include <span>
#include <vector>

#include "accel/board/device/descriptors.h"

namespace quire::accel::board {

struct Workgroups {
  int x = 1;
  int y = 1;
  int z = 1;
  std::uint64_t multiplications = 0;  // in all of them
};

// Records commands, each after the one before it, and submits them together when a result is needed.
class Queue {
 public:
  explicit Queue(const BoardOptions& options);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  Range allocate(Bytes bytes, Memory::Place place = Memory::Place::device);
  // kScratchBytes, for use within one operation.
  const Range& scratch() const { return scratch_; }

  void zero(const Range& target);
  void copy(const Range& source, const Range& target);
  // Takes at most kStagingBytes. The memory is the caller's to fill, until the next call.
  std::byte* upload(const Range& target);
  // Takes at most kStagingBytes, which `receive` gets as soon as they have been submitted.
  void download(const Range& source, std::function<void(const std::byte*)> receive);
  void wait_for_downloads();

  template <typename Arguments>
  void dispatch(const Shader& shader, std::initializer_list<Range> bindings, const Arguments& arguments,
                Workgroups groups, std::optional<TexelFormats> operands = std::nullopt) {
    static_assert(sizeof arguments <= kMostConstantBytes);
    record_dispatch(shader, bindings, std::as_bytes(std::span(&arguments, 1)), groups, operands);
  }
  // Keeps memory alive that the recorded commands reach by its address.
  void hold(const Range& range) { in_use_.push_back(range); }

  // The recording is not cut for the amount of its arithmetic. That is for a decoding step, whose time goes on one read
  // of the weights.
  void keep_whole() { recording_.kept_whole = true; }
  // Runs what has been recorded, if anything, and waits for it.
  void submit();
  // Differs from one recording to the next, and is never 0.
  std::uint64_t recording_number() const { return traffic_.submissions + 1; }

  const Device& device() const { return *device_; }
  // Safe from any thread.
  DeviceUsage usage() const;

 private:
  void record_dispatch(const Shader& shader, std::span<const Range> bindings, std::span<const std::byte> arguments,
                       Workgroups groups, std::optional<TexelFormats> operands);
  void begin_command(std::span<const Range> used);
  void barrier(VkPipelineStageFlags next_stages, VkAccessFlags next_accesses);
  std::byte* copy_through_staging(const Range& range, bool to_device);
  void record_copy(const Range& source, const Range& target);

  std::shared_ptr<Device> device_;
  const Vulkan& vk_;
  double timeout_seconds_;
  Range staging_;
  Range scratch_;
  Pipelines pipelines_;
  Descriptors descriptors_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandPool command_pool_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;

  // Of the commands not yet submitted.
  struct Recording {
    std::uint32_t commands = 0;
    Bytes staged = 0;
    std::uint64_t multiplications = 0;
    bool kept_whole = false;
    std::vector<std::function<void()>> arrivals;
  } recording_;
  std::vector<Range> in_use_;

  DeviceTraffic traffic_;
  mutable std::mutex published_mutex_;
  DeviceTraffic published_;
};

}  // namespace quire::accel::board
