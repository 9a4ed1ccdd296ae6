#include "accel/board/linear/resident_linear.h"

#include <algorithm>
#include <cstring>

#include "accel/board/device/mirrored_buffer.h"
#include "accel/board/linear/panel_packer.h"
#include "accel/board/linear/product.h"
#include "accel/cpu/balance.h"

namespace quire::accel::board {
namespace {

// Of the scratch, for the packed input. A gated layer's other part takes as much again.
constexpr Bytes kHalfScratch = kScratchBytes / 2;
// The inputs that one workgroup packs, or gathers.
constexpr int kInputsPerWorkgroup = 4 * kLanes;

std::vector<Range> allocate_pieces(const LayerPieces& layer, Queue& queue) {
  std::vector<Range> allocations;
  allocations.reserve(layer.allocations.size());
  for (const Bytes bytes : layer.allocations) allocations.push_back(queue.allocate(bytes));
  std::vector<Range> pieces;
  pieces.reserve(layer.pieces.size());
  for (const auto& [allocation, offset, bytes] : layer.pieces)
    pieces.push_back(allocations[allocation].part(offset, bytes));
  return pieces;
}

void upload_affine(const LinearSpec& spec, std::span<const float> factors, const Range& target, Queue& queue) {
  auto* pairs = reinterpret_cast<float*>(queue.upload(target));
  for (std::ptrdiff_t at = 0; at < spec.inputs(); ++at) {
    const float factor = factors.empty() ? 1 : 1 / factors[at];
    pairs[2 * at] = spec.norm ? spec.norm->gain[at] * factor : factor;
    pairs[2 * at + 1] = spec.norm && !spec.norm->bias.empty() ? spec.norm->bias[at] * factor : 0;
  }
}

void upload_slab(const PanelPacker& packer, const PanelLayout& layout, int first_output, const Range& slab,
                 Queue& queue, ThreadPool& threads) {
  const Bytes tables = layout.slab_bytes(0);
  if (tables > 0) std::memcpy(queue.upload(slab.part(0, tables)), packer.tables().data(), tables);
  const Bytes each = layout.panel_bytes();
  const int panels = static_cast<int>((slab.bytes - tables) / each);
  const int at_once = static_cast<int>(kStagingBytes / each);
  for (int done = 0; done < panels; done += at_once) {
    const int count = std::min(at_once, panels - done);
    std::byte* staged = queue.upload(slab.part(tables + done * each, count * each));
    threads.run(count, [&](int panel, int /*thread*/) {
      std::memcpy(staged + panel * each, packer.panel(first_output + (done + panel) * kPanelColumns).data(), each);
    });
  }
}

Shader for_format(Shader shader, WeightFormat format) {
  shader.constants[1] = static_cast<std::uint32_t>(format.codes);
  shader.constants[2] = static_cast<std::uint32_t>(format.scales);
  return shader;
}

}  // namespace

ResidentLinear::ResidentLinear(const LinearSpec& spec, execution::Precision precision, Queue& queue,
                               cpu::Workers& workers)
    : packing_{.columns = spec.inputs() / spec.window, .window = spec.window, .row_step = spec.step},
      outputs_(spec.outputs()),
      activation_(spec.activation),
      gated_(spec.gated),
      residual_(spec.residual) {
  const LayerPieces layer(spec, precision);
  const WeightFormat first_format = format_of(spec, spec.parts.front(), precision);
  packing_.depth = first_format.depth(spec.inputs());
  if (spec.norm) {
    packing_.normalised = 1;
    packing_.centred = spec.norm->kind == Norm::Kind::layer ? 1 : 0;
    packing_.epsilon = spec.norm->epsilon;
  }
  std::vector<float> factors;
  if (first_format.is_rotated()) {
    factors = cpu::channel_factors(spec, packing_.depth, workers.math);
    packing_.mixed_parts = cpu::mixed_parts(packing_.depth);
  }

  const std::vector<Range> pieces = allocate_pieces(layer, queue);
  auto piece = pieces.begin();
  if (layer.has_affine) {
    affine_ = *piece;
    ++piece;
    upload_affine(spec, factors, affine_, queue);
  }
  int before = 0;
  for (const Projection& projection : spec.parts) {
    const WeightFormat format = format_of(spec, projection, precision);
    Part& part = parts_.emplace_back(Part{format, PanelLayout(format, spec.inputs())});
    const PanelPacker packer(projection, format, factors, workers);
    const int most = part.layout.slab_outputs();
    for (int first = 0; first < projection.weight.rows; first += most, ++piece) {
      upload_slab(packer, part.layout, first, *piece, queue, workers.pool);
      part.slabs.push_back({*piece, before + first, std::min(most, projection.weight.rows - first)});
    }
    if (!gated_) before += projection.weight.rows;
  }
}

void ResidentLinear::record(Queue& queue, Rows input, Rows output, Manner manner) const {
  // Rounded inputs take less room than floats, even in two passes.
  const int most = whole_tiles(std::min({
      kHalfScratch / (packing_.depth * sizeof(float)),
      gated_ ? kHalfScratch / row_bytes(outputs_) : kBindingBytes,
      kBindingBytes / row_bytes(output.buffer->columns()),
      kBindingBytes / row_bytes(input.buffer->columns()) / std::max(packing_.row_step, packing_.window),
  }));
  for (int done = 0; done < output.count; done += most) {
    const int count = std::min(most, output.count - done);
    const Rows read{input.buffer, input.first + done * packing_.row_step,
                    (count - 1) * packing_.row_step + packing_.window};
    record_pass(queue, read, {output.buffer, output.first + done, count}, manner);
  }
}

void ResidentLinear::record_pass(Queue& queue, Rows input, Rows output, Manner manner) const {
  using Use = MirroredBuffer::Use;
  Packing packing = packing_;
  packing.stride = device_stride(input.buffer->columns());
  packing.passes = manner.refined && parts_.front().format.is_rotated() ? 2 : 1;
  const Range source = MirroredBuffer::on_device(input, Use::read);
  const bool replaces = !residual_ && outputs_ == output.buffer->columns();
  const Range packed = queue.scratch().part(0, kHalfScratch);
  const Range factors = queue.scratch().part(kHalfScratch, kHalfScratch);
  const Operands operands{output.count, packing.passes * packing.depth, packed,
                          MirroredBuffer::on_device(output, replaces ? Use::replace : Use::change), factors};
  const auto pack_input = [&] {
    queue.dispatch({takes_floats() ? Dispatch::pack_input : Dispatch::round_input},
                   {source, affine_.memory ? affine_ : source, packed}, packing,
                   {output.count, divide_up(packing.depth, kInputsPerWorkgroup)});
  };
  Epilogue epilogue{device_stride(output.buffer->columns()), 0, activation_, residual_ ? 1 : 0};

  pack_input();
  if (gated_) {
    epilogue.factor_stride = device_stride(outputs_);
    project(queue, parts_[1], {output.count, operands.depth, packed, factors, packed},
            {epilogue.factor_stride, 0, Activation::none, 0});
    project(queue, parts_[0], operands, epilogue);
    return;
  }
  for (const Part& part : parts_) {
    if (manner.separately && &part != &parts_.front()) {
      queue.submit();
      pack_input();
    }
    project(queue, part, operands, epilogue);
  }
}

void ResidentLinear::project(Queue& queue, const Part& part, const Operands& operands, Epilogue epilogue) {
  const bool halves = part.format.is_halves();
  for (const Slab& slab : part.slabs) {
    const ShaderProduct product{operands.rows, slab.outputs, operands.depth};
    const struct {
      int rows, columns, groups, first_output;
      Epilogue epilogue;
      PanelLayout panels;
    } arguments{product.rows, product.columns, product.groups(), slab.first_output, epilogue, part.layout};
    queue.dispatch(halves ? product.shader(Dispatch::project_row, Dispatch::project_tile)
                          : for_format(product.shader(Dispatch::integer_row, Dispatch::integer_tile), part.format),
                   {operands.input, slab.panels, operands.output, operands.factors}, arguments,
                   product.workgroups(queue.device()),
                   halves ? TexelFormats{VK_FORMAT_R32G32B32A32_SFLOAT, VK_FORMAT_R16G16B16A16_SFLOAT}
                          : TexelFormats{VK_FORMAT_R32G32B32A32_UINT, VK_FORMAT_R32G32B32A32_UINT});
  }
}

void ResidentLinear::record_gather(Queue& queue, const Range& wanted, Rows output, bool adds) const {
  using Use = MirroredBuffer::Use;
  const bool replaces = !adds && packing_.columns == output.buffer->columns();
  const Range target = MirroredBuffer::on_device(output, replaces ? Use::replace : Use::change);
  for (const Part& part : parts_) {
    for (const Slab& slab : part.slabs) {
      const struct {
        int first_column, columns, width, stride, mixed_parts, adds;
        PanelLayout panels;
      } arguments{slab.first_output,    slab.outputs, packing_.columns, device_stride(output.buffer->columns()),
                  packing_.mixed_parts, adds ? 1 : 0, part.layout};
      queue.dispatch(for_format({Dispatch::gather}, part.format),
                     {wanted, slab.panels, target, affine_.memory ? affine_ : wanted}, arguments,
                     {output.count, divide_up(packing_.depth, kInputsPerWorkgroup)});
    }
  }
}

}  // namespace quire::accel::board
