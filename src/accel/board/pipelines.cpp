#include "accel/board/pipelines.h"

#include <span>

namespace quire::accel::board {
namespace {

// SPIR-V, as glslc prints it.
constexpr std::uint32_t kPackInput[] = {
#include "pack_input.inc"
};
constexpr std::uint32_t kProjectRow[] = {
#include "project_row.inc"
};
constexpr std::uint32_t kProjectTile[] = {
#include "project_tile.inc"
};
constexpr std::uint32_t kHeadsRow[] = {
#include "heads_row.inc"
};
constexpr std::uint32_t kHeadsTile[] = {
#include "heads_tile.inc"
};
constexpr std::uint32_t kSoftmax[] = {
#include "softmax.inc"
};
constexpr std::uint32_t kPackHalves[] = {
#include "pack_halves.inc"
};
constexpr std::uint32_t kProjectRowTexels[] = {
#include "project_row_texels.inc"
};
constexpr std::uint32_t kProjectTileTexels[] = {
#include "project_tile_texels.inc"
};
constexpr std::uint32_t kHeadsRowTexels[] = {
#include "heads_row_texels.inc"
};
constexpr std::uint32_t kHeadsTileTexels[] = {
#include "heads_tile_texels.inc"
};

// In the order of Dispatch.
using Shaders = std::array<std::span<const std::uint32_t>, kDispatchNames.size()>;
constexpr Shaders kSharedShaders{kPackInput, kProjectRow, kProjectTile, kHeadsRow, kHeadsTile, kSoftmax, kPackHalves};
constexpr Shaders kTexelShaders{kPackInput,       kProjectRowTexels, kProjectTileTexels, kHeadsRowTexels,
                                kHeadsTileTexels, kSoftmax,          kPackHalves};

VkPipeline compile_shader(Device& device, VkPipelineLayout layout, std::span<const std::uint32_t> code) {
  const Vulkan& vk = device.vk();
  const VkShaderModuleCreateInfo source{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()};
  VkShaderModule shader = VK_NULL_HANDLE;
  device.check(vk.vkCreateShaderModule(device.handle(), &source, nullptr, &shader), "loading a shader");
  const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                   .module = shader,
                                                   .pName = "main"},
                                         .layout = layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  device.check(vk.vkCreateComputePipelines(device.handle(), VK_NULL_HANDLE, 1, &info, nullptr, &pipeline),
               "compiling a shader");
  vk.vkDestroyShaderModule(device.handle(), shader, nullptr);
  return pipeline;
}

}  // namespace

Pipelines::Pipelines(Device& device, bool texels) : device_(device) {
  const Vulkan& vk = device.vk();
  std::array<VkDescriptorSetLayoutBinding, kMostBindings + kTexelBindings> bindings{};
  for (std::uint32_t binding = 0; binding < bindings.size(); ++binding) {
    bindings[binding] = {
        binding, binding < kMostBindings ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
        1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = bindings.size(),
                                            .pBindings = bindings.data()};
  device.check(vk.vkCreateDescriptorSetLayout(device.handle(), &set, nullptr, &set_layout_), "laying out bindings");
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, kMostConstantBytes};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = 1,
                                          .pSetLayouts = &set_layout_,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &constants};
  device.check(vk.vkCreatePipelineLayout(device.handle(), &layout, nullptr, &layout_), "laying out the shaders");
  for (std::size_t kind = 0; kind < pipelines_.size(); ++kind) {
    pipelines_[kind] = compile_shader(device, layout_, (texels ? kTexelShaders : kSharedShaders)[kind]);
  }
}

Pipelines::~Pipelines() {
  if (device_.lost()) return;
  const Vulkan& vk = device_.vk();
  for (VkPipeline pipeline : pipelines_) vk.vkDestroyPipeline(device_.handle(), pipeline, nullptr);
  vk.vkDestroyPipelineLayout(device_.handle(), layout_, nullptr);
  vk.vkDestroyDescriptorSetLayout(device_.handle(), set_layout_, nullptr);
}

}  // namespace quire::accel::board
