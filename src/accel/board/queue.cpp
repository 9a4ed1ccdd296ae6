#include "accel/board/queue.h"

#include <fmt/format.h>

#include <chrono>

#include "accel/board/sizes.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

// A recording is cut at either of these: the first sizes the descriptor pool, and the second keeps a submission well
// inside the timeout and the drivers' own watchdogs.
constexpr std::uint32_t kMostCommands = 1024;
constexpr std::uint64_t kMostMultiplications = std::uint64_t{1} << 32;

constexpr VkPipelineStageFlags kDeviceStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kDeviceWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kDeviceReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

// A software device emulates shared memory one invocation at a time, which makes texels several times faster there.
bool chooses_texels(const Device& device, std::optional<BoardShaders> asked) {
  const std::uint32_t most = device.physical().properties.limits.maxTexelBufferElements;
  const bool able = most >= kBindingBytes / sizeof(std::uint16_t);
  if (asked == BoardShaders::texel && !able) {
    fail(Fault::usage, "{} reaches only {} texels of a buffer: use --board-shaders shared", device.name(), most);
  }
  return asked ? asked == BoardShaders::texel : able && device.runs_in_software();
}

}  // namespace

Queue::Queue(const BoardOptions& options)
    : device_(std::make_shared<Device>(options)),
      vk_(device_->vk()),
      timeout_seconds_(options.timeout_seconds),
      texels_(chooses_texels(*device_, options.shaders)),
      staging_{std::make_shared<Memory>(device_, kStagingBytes, Memory::Place::host), 0, kStagingBytes},
      scratch_(allocate(kScratchBytes)),
      pipelines_(*device_, texels_) {
  VkDevice device = device_->handle();
  const std::uint32_t family = device_->physical().queue_family;
  vk_.vkGetDeviceQueue(device, family, 0, &queue_);
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                     VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, family};
  device_->check(vk_.vkCreateCommandPool(device, &pool, nullptr, &command_pool_), "making a command pool");
  const VkCommandBufferAllocateInfo commands{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, command_pool_,
                                             VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  device_->check(vk_.vkAllocateCommandBuffers(device, &commands, &commands_), "making a command buffer");
  const std::array sizes{VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kMostCommands * kMostBindings},
                         VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, kMostCommands * kTexelBindings}};
  const VkDescriptorPoolCreateInfo descriptors{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                               .maxSets = kMostCommands,
                                               .poolSizeCount = sizes.size(),
                                               .pPoolSizes = sizes.data()};
  device_->check(vk_.vkCreateDescriptorPool(device, &descriptors, nullptr, &descriptors_), "making descriptors");
  const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  device_->check(vk_.vkCreateFence(device, &fence, nullptr, &fence_), "making a fence");
}

Queue::~Queue() {
  if (device_->lost()) return;
  vk_.vkDestroyFence(device_->handle(), fence_, nullptr);
  vk_.vkDestroyCommandPool(device_->handle(), command_pool_, nullptr);
  vk_.vkDestroyDescriptorPool(device_->handle(), descriptors_, nullptr);
  destroy_views();
}

Range Queue::allocate(Bytes bytes) {
  return {std::make_shared<Memory>(device_, bytes, Memory::Place::device), 0, bytes};
}

void Queue::barrier(VkPipelineStageFlags next_stages, VkAccessFlags next_accesses) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kDeviceWrites, next_accesses};
  vk_.vkCmdPipelineBarrier(commands_, kDeviceStages, next_stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void Queue::begin_command(std::initializer_list<Range> used) {
  device_->require_alive();
  if (recording_.commands == kMostCommands || recording_.multiplications >= kMostMultiplications) submit();
  ++recording_.commands;
  if (recording_.commands == 1) {
    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                         VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    device_->check(vk_.vkBeginCommandBuffer(commands_, &begin), "recording");
  }
  barrier(kDeviceStages, kDeviceReads | kDeviceWrites);
  in_use_.insert(in_use_.end(), used);
}

void Queue::zero(const Range& target) {
  begin_command({target});
  vk_.vkCmdFillBuffer(commands_, target.memory->buffer(), target.offset, target.bytes, 0);
}

Range Queue::copy_through_staging(const Range& range, bool to_device) {
  if (recording_.staged + range.bytes > staging_.bytes) submit();
  begin_command({range});
  Range staged = staging_.part(recording_.staged, range.bytes);
  recording_.staged += range.bytes;
  const Range& from = to_device ? staged : range;
  const Range& to = to_device ? range : staged;
  const VkBufferCopy copy{from.offset, to.offset, range.bytes};
  vk_.vkCmdCopyBuffer(commands_, from.memory->buffer(), to.memory->buffer(), 1, &copy);
  (to_device ? traffic_.uploaded : traffic_.downloaded) += range.bytes;
  return staged;
}

std::byte* Queue::upload(const Range& target) {
  return staging_.memory->mapped() + copy_through_staging(target, /*to_device=*/true).offset;
}

const std::byte* Queue::download(const Range& source) {
  const Range staged = copy_through_staging(source, /*to_device=*/false);
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  submit();
  return staging_.memory->mapped() + staged.offset;
}

VkDescriptorSet Queue::describe(std::initializer_list<Range> bindings) {
  VkDescriptorSetLayout set_layout = pipelines_.set_layout();
  const VkDescriptorSetAllocateInfo wanted{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, descriptors_, 1,
                                           &set_layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  device_->check(vk_.vkAllocateDescriptorSets(device_->handle(), &wanted, &set), "allocating descriptors");
  std::array<VkDescriptorBufferInfo, kMostBindings> buffers{};
  std::array<VkWriteDescriptorSet, kMostBindings> writes{};
  std::uint32_t count = 0;
  for (const Range& range : bindings) {
    buffers.at(count) = {range.memory->buffer(), range.offset, range.bytes};
    writes[count] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                     .dstSet = set,
                     .dstBinding = count,
                     .descriptorCount = 1,
                     .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                     .pBufferInfo = &buffers[count]};
    ++count;
  }
  vk_.vkUpdateDescriptorSets(device_->handle(), count, writes.data(), 0, nullptr);
  return set;
}

void Queue::describe_texels(VkDescriptorSet set, std::uint32_t binding, const Range& range, VkFormat format) {
  const VkBufferViewCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                    .buffer = range.memory->buffer(),
                                    .format = format,
                                    .offset = range.offset,
                                    .range = range.bytes};
  device_->check(vk_.vkCreateBufferView(device_->handle(), &info, nullptr, &views_.emplace_back()), "viewing a buffer");
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .dstBinding = binding,
                                   .descriptorCount = 1,
                                   .descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
                                   .pTexelBufferView = &views_.back()};
  vk_.vkUpdateDescriptorSets(device_->handle(), 1, &write, 0, nullptr);
}

void Queue::destroy_views() {
  for (VkBufferView view : views_) vk_.vkDestroyBufferView(device_->handle(), view, nullptr);
  views_.clear();
}

void Queue::record_dispatch(Dispatch kind, std::initializer_list<Range> bindings, std::span<const std::byte> constants,
                            Workgroups groups, std::optional<TexelFormats> operands) {
  begin_command(bindings);
  VkDescriptorSet set = describe(bindings);
  for (std::uint32_t side = 0; texels_ && operands && side < kTexelBindings; ++side) {
    describe_texels(set, kMostBindings + side, bindings.begin()[side], (*operands)[side]);
  }
  vk_.vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_[kind]);
  vk_.vkCmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.layout(), 0, 1, &set, 0, nullptr);
  vk_.vkCmdPushConstants(commands_, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, constants.size(),
                         constants.data());
  vk_.vkCmdDispatch(commands_, groups.x, groups.y, groups.z);
  recording_.multiplications += groups.multiplications;
  ++traffic_.dispatches[static_cast<int>(kind)];
}

void Queue::submit() {
  device_->require_alive();
  if (recording_.commands == 0) return;
  VkDevice device = device_->handle();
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
  device_->check(vk_.vkResetDescriptorPool(device, descriptors_, 0), "resetting descriptors");
  recording_ = {};
  destroy_views();
  in_use_.clear();
  const std::lock_guard lock(published_mutex_);
  published_ = traffic_;
}

DeviceUsage Queue::usage() const {
  const std::lock_guard lock(published_mutex_);
  return {device_->name(), device_->pool_limit(), device_->pool_used(), published_};
}

}  // namespace quire::accel::board
