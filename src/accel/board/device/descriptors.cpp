#include "accel/board/device/descriptors.h"

namespace quire::accel::board {
namespace {

constexpr std::uint32_t kSetsInPool = 512;

}  // namespace

Descriptors::~Descriptors() {
  if (device_.lost()) return;
  for (VkDescriptorPool pool : pools_) device_.vk().vkDestroyDescriptorPool(device_.handle(), pool, nullptr);
  destroy_views();
}

VkDescriptorSet Descriptors::allocate_set() {
  const Vulkan& vk = device_.vk();
  if (sets_ == pools_.size() * kSetsInPool) {
    const std::array sizes{VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kSetsInPool * kMostBindings},
                           VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, kSetsInPool * kTexelBindings}};
    const VkDescriptorPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                          .maxSets = kSetsInPool,
                                          .poolSizeCount = sizes.size(),
                                          .pPoolSizes = sizes.data()};
    device_.check(vk.vkCreateDescriptorPool(device_.handle(), &info, nullptr, &pools_.emplace_back()),
                  "making descriptors");
  }
  const VkDescriptorSetAllocateInfo wanted{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                           pools_[sets_ / kSetsInPool], 1, &layout_};
  VkDescriptorSet set = VK_NULL_HANDLE;
  device_.check(vk.vkAllocateDescriptorSets(device_.handle(), &wanted, &set), "allocating descriptors");
  ++sets_;
  return set;
}

VkDescriptorSet Descriptors::describe(std::span<const Range> bindings, std::optional<TexelFormats> texels) {
  VkDescriptorSet set = allocate_set();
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
  device_.vk().vkUpdateDescriptorSets(device_.handle(), count, writes.data(), 0, nullptr);
  for (std::uint32_t side = 0; texels && side < kTexelBindings; ++side)
    describe_texels(set, kMostBindings + side, bindings[side], (*texels)[side]);
  return set;
}

void Descriptors::describe_texels(VkDescriptorSet set, std::uint32_t binding, const Range& range, VkFormat format) {
  const Vulkan& vk = device_.vk();
  const VkBufferViewCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                    .buffer = range.memory->buffer(),
                                    .format = format,
                                    .offset = range.offset,
                                    .range = range.bytes};
  device_.check(vk.vkCreateBufferView(device_.handle(), &info, nullptr, &views_.emplace_back()), "viewing a buffer");
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .dstBinding = binding,
                                   .descriptorCount = 1,
                                   .descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
                                   .pTexelBufferView = &views_.back()};
  vk.vkUpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
}

void Descriptors::destroy_views() {
  for (VkBufferView view : views_) device_.vk().vkDestroyBufferView(device_.handle(), view, nullptr);
  views_.clear();
}

void Descriptors::reset() {
  for (std::size_t pool = 0; pool * kSetsInPool < sets_; ++pool)
    device_.check(device_.vk().vkResetDescriptorPool(device_.handle(), pools_[pool], 0), "resetting descriptors");
  sets_ = 0;
  destroy_views();
}

}  // namespace quire::accel::board
