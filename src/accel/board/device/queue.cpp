#include "accel/board/device/queue.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "accel/board/sizes.h"

namespace quire::accel::board {
namespace {

// A recording is cut at either of these. The first bounds the driver's memory, and is some 400 layers. The second keeps
// a submission well inside the timeout and the drivers' own watchdogs.
constexpr std::uint32_t kMostCommands = 8192;
constexpr std::uint64_t kMostMultiplications = std::uint64_t{1} << 32;

constexpr VkPipelineStageFlags kDeviceStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kDeviceWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kDeviceReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

Queue::Queue(const BoardOptions& options)
    : device_(std::make_shared<Device>(options)),
      vk_(device_->vk()),
      timeout_seconds_(options.timeout_seconds),
      staging_(allocate(kStagingBytes, Memory::Place::host)),
      scratch_(allocate(kScratchBytes)),
      pipelines_(*device_),
      descriptors_(*device_, pipelines_.set_layout()) {
  VkDevice device = device_->handle();
  const std::uint32_t family = device_->physical().queue_family;
  vk_.vkGetDeviceQueue(device, family, 0, &queue_);
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                     VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, family};
  device_->check(vk_.vkCreateCommandPool(device, &pool, nullptr, &command_pool_), "making a command pool");
  const VkCommandBufferAllocateInfo commands{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, command_pool_,
                                             VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  device_->check(vk_.vkAllocateCommandBuffers(device, &commands, &commands_), "making a command buffer");
  const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  device_->check(vk_.vkCreateFence(device, &fence, nullptr, &fence_), "making a fence");
}

Queue::~Queue() {
  if (device_->lost()) return;
  vk_.vkDestroyFence(device_->handle(), fence_, nullptr);
  vk_.vkDestroyCommandPool(device_->handle(), command_pool_, nullptr);
}

Range Queue::allocate(Bytes bytes, Memory::Place place) {
  return {std::make_shared<Memory>(device_, bytes, place), 0, bytes};
}

void Queue::barrier(VkPipelineStageFlags next_stages, VkAccessFlags next_accesses) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kDeviceWrites, next_accesses};
  vk_.vkCmdPipelineBarrier(commands_, kDeviceStages, next_stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void Queue::begin_command(std::span<const Range> used) {
  device_->require_alive();
  const bool is_long = recording_.multiplications >= kMostMultiplications && !recording_.kept_whole;
  if (recording_.commands == kMostCommands || is_long) submit();
  ++recording_.commands;
  if (recording_.commands == 1) {
    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                         VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    device_->check(vk_.vkBeginCommandBuffer(commands_, &begin), "recording");
  }
  barrier(kDeviceStages, kDeviceReads | kDeviceWrites);
  in_use_.insert(in_use_.end(), used.begin(), used.end());
}

void Queue::zero(const Range& target) {
  begin_command({&target, 1});
  vk_.vkCmdFillBuffer(commands_, target.memory->buffer(), target.offset, target.bytes, 0);
}

void Queue::record_copy(const Range& source, const Range& target) {
  const VkBufferCopy region{source.offset, target.offset, source.bytes};
  vk_.vkCmdCopyBuffer(commands_, source.memory->buffer(), target.memory->buffer(), 1, &region);
}

void Queue::copy(const Range& source, const Range& target) {
  begin_command(std::array{source, target});
  record_copy(source, target);
}

std::byte* Queue::copy_through_staging(const Range& range, bool to_device) {
  if (recording_.staged + range.bytes > staging_.bytes) submit();
  begin_command({&range, 1});
  const Range staged = staging_.part(recording_.staged, range.bytes);
  recording_.staged += range.bytes;
  record_copy(to_device ? staged : range, to_device ? range : staged);
  (to_device ? traffic_.uploaded : traffic_.downloaded) += range.bytes;
  return staging_.memory->mapped() + staged.offset;
}

std::byte* Queue::upload(const Range& target) { return copy_through_staging(target, /*to_device=*/true); }

void Queue::download(const Range& source, std::function<void(const std::byte*)> receive) {
  const std::byte* staged = copy_through_staging(source, /*to_device=*/false);
  recording_.arrivals.emplace_back(std::bind_front(std::move(receive), staged));
}

void Queue::wait_for_downloads() {
  device_->require_alive();
  if (!recording_.arrivals.empty()) submit();
}

void Queue::record_dispatch(const Shader& shader, std::span<const Range> bindings, std::span<const std::byte> arguments,
                            Workgroups groups, std::optional<TexelFormats> operands) {
  begin_command(bindings);
  VkDescriptorSet set = descriptors_.describe(bindings, device_->uses(kTexels) ? operands : std::nullopt);
  vk_.vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_[shader]);
  vk_.vkCmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.layout(), 0, 1, &set, 0, nullptr);
  vk_.vkCmdPushConstants(commands_, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, arguments.size(),
                         arguments.data());
  vk_.vkCmdDispatch(commands_, groups.x, groups.y, groups.z);
  recording_.multiplications += groups.multiplications;
  ++traffic_.dispatches[static_cast<int>(shader.kind)];
}

void Queue::submit() {
  device_->require_alive();
  if (recording_.commands == 0) return;
  VkDevice device = device_->handle();
  if (!recording_.arrivals.empty()) barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  device_->check(vk_.vkEndCommandBuffer(commands_), "recording");
  const VkSubmitInfo submission{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands_};
  const auto start = std::chrono::steady_clock::now();
  device_->check(vk_.vkQueueSubmit(queue_, 1, &submission, fence_), "submitting work");
  const VkResult waited =
      vk_.vkWaitForFences(device, 1, &fence_, VK_TRUE, static_cast<std::uint64_t>(timeout_seconds_ * 1e9));
  if (waited == VK_TIMEOUT) device_->lose(fmt::format("no answer within {} s (--board-timeout)", timeout_seconds_));
  device_->check(waited, "waiting for work");
  traffic_.waiting_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  ++traffic_.submissions;

  device_->check(vk_.vkResetFences(device, 1, &fence_), "resetting a fence");
  device_->check(vk_.vkResetCommandPool(device, command_pool_, 0), "resetting commands");
  descriptors_.reset();
  in_use_.clear();
  const Recording done = std::exchange(recording_, {});
  for (const std::function<void()>& arrival : done.arrivals) arrival();
  const std::lock_guard lock(published_mutex_);
  published_ = traffic_;
}

DeviceUsage Queue::usage() const {
  const std::lock_guard lock(published_mutex_);
  return {device_->name(), names_of_features(device_->features()), device_->pool_limit(), device_->pool_used(),
          published_};
}

}  // namespace quire::accel::board
