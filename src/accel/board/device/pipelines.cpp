#include "accel/board/device/pipelines.h"

#include <span>
#include <vector>

namespace quire::accel::board {
namespace {

struct CompiledShader {
  Dispatch kind;
  unsigned features;
  std::span<const std::uint32_t> code;  // SPIR-V
};

#include "shader_table.inc"

// Of a shader's variants, each comes after those that use only some of its features.
std::span<const std::uint32_t> code_for(Dispatch kind, unsigned features) {
  std::span<const std::uint32_t> code;
  for (const CompiledShader& shader : kCompiledShaders) {
    if (shader.kind == kind && (shader.features & ~features) == 0) code = shader.code;
  }
  return code;
}

// glslc does not extend `precise` to fma(), so a driver could fuse it in one shader and not in another. This decorates
// each as it should have. The numbers are SPIR-V's.
std::vector<std::uint32_t> with_precise_fma(std::span<const std::uint32_t> code) {
  constexpr std::size_t kHeaderWords = 5;
  constexpr std::uint32_t kOpExtInst = 12;
  constexpr std::uint32_t kOpDecorate = 71;
  constexpr std::uint32_t kFma = 50;
  constexpr std::uint32_t kNoContraction = 42;
  std::vector<std::uint32_t> decorations;
  std::size_t last_decoration = 0;
  for (std::size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
    const std::uint32_t operation = code[at] & 0xffff;
    if (operation == kOpDecorate) last_decoration = at;
    if (operation == kOpExtInst && code[at + 4] == kFma)
      decorations.insert(decorations.end(), {3 << 16 | kOpDecorate, code[at + 2], kNoContraction});
  }
  std::vector<std::uint32_t> decorated(code.begin(), code.end());
  decorated.insert(decorated.begin() + static_cast<std::ptrdiff_t>(last_decoration), decorations.begin(),
                   decorations.end());
  return decorated;
}

VkPipeline compile_shader(Device& device, VkPipelineLayout layout, const Shader& wanted) {
  const Vulkan& vk = device.vk();
  const std::vector<std::uint32_t> code = with_precise_fma(code_for(wanted.kind, device.features()));
  constexpr std::uint32_t kSize = sizeof(std::uint32_t);
  constexpr VkSpecializationMapEntry kEntries[]{{0, 0, kSize}, {1, kSize, kSize}, {2, 2 * kSize, kSize}};
  const VkSpecializationInfo constants{std::size(kEntries), kEntries, sizeof wanted.constants, wanted.constants.data()};
  const VkShaderModuleCreateInfo source{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size() * kSize, .pCode = code.data()};
  VkShaderModule shader = VK_NULL_HANDLE;
  device.check(vk.vkCreateShaderModule(device.handle(), &source, nullptr, &shader), "loading a shader");
  const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                   .module = shader,
                                                   .pName = "main",
                                                   .pSpecializationInfo = &constants},
                                         .layout = layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  device.check(vk.vkCreateComputePipelines(device.handle(), VK_NULL_HANDLE, 1, &info, nullptr, &pipeline),
               "compiling a shader");
  vk.vkDestroyShaderModule(device.handle(), shader, nullptr);
  return pipeline;
}

}  // namespace

Pipelines::Pipelines(Device& device) : device_(device) {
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
}

VkPipeline Pipelines::operator[](const Shader& shader) {
  VkPipeline& pipeline = pipelines_[shader];
  if (pipeline == VK_NULL_HANDLE) pipeline = compile_shader(device_, layout_, shader);
  return pipeline;
}

Pipelines::~Pipelines() {
  if (device_.lost()) return;
  const Vulkan& vk = device_.vk();
  for (const auto& [shader, pipeline] : pipelines_) vk.vkDestroyPipeline(device_.handle(), pipeline, nullptr);
  vk.vkDestroyPipelineLayout(device_.handle(), layout_, nullptr);
  vk.vkDestroyDescriptorSetLayout(device_.handle(), set_layout_, nullptr);
}

}  // namespace quire::accel::board
