#include "accel/board/resident_linear.h"

#include <algorithm>
#include <cstring>

#include "accel/board/mirrored_buffer.h"
#include "accel/board/product.h"

namespace quire::accel::board {
namespace {

// Of the scratch, for the packed input. A gated layer's other part takes as much again.
constexpr Bytes kHalfScratch = kScratchBytes / 2;

// Writes the panel of the outputs from `first`, in order of address.
void pack_panel(const Projection& part, int first, const VectorMath& math, std::byte* panel) {
  const int inputs = part.weight.columns;
  const int depth = padded_depth(inputs);
  const int outputs = std::min(kLanes, part.weight.rows - first);
  std::vector<float> rows(static_cast<std::size_t>(outputs) * inputs);
  part.weight.read(first, outputs, rows.data());
  std::vector<std::uint16_t> halves(static_cast<std::size_t>(kLanes) * depth);
  std::array<float, 2 * kLanes> biases{};
  for (int lane = 0; lane < outputs; ++lane) {
    math.narrow_to_halves(std::span(rows).subspan(lane * inputs, inputs), &halves[lane * depth]);
    if (!part.bias.empty()) biases[2 * lane] = part.bias[first + lane];
  }
  std::memcpy(panel, biases.data(), sizeof biases);
  panel += sizeof biases;
  constexpr int kQuadBytes = 4 * sizeof(std::uint16_t);
  for (int at = 0; at < depth; at += 4) {
    for (int lane = 0; lane < kLanes; ++lane, panel += kQuadBytes) {
      std::memcpy(panel, &halves[lane * depth + at], kQuadBytes);
    }
  }
}

Range upload_slab(const Projection& part, int first, int outputs, Queue& queue, cpu::Workers& workers) {
  const Bytes each = panel_bytes(part.weight.columns);
  Range slab = queue.allocate(slab_bytes(part.weight.columns, outputs));
  const int panels = divide_up(outputs, kLanes);
  const int at_once = static_cast<int>(kStagingBytes / each);
  for (int done = 0; done < panels; done += at_once) {
    const int count = std::min(at_once, panels - done);
    std::byte* staged = queue.upload(slab.part(done * each, count * each));
    workers.pool.run(count, [&](int panel, int) {
      pack_panel(part, first + (done + panel) * kLanes, workers.math, staged + panel * each);
    });
  }
  return slab;
}

Range upload_norm(const Norm& norm, Queue& queue) {
  Range range = queue.allocate(norm_bytes(static_cast<int>(norm.gain.size())));
  auto* pairs = reinterpret_cast<float*>(queue.upload(range));
  for (std::size_t at = 0; at < norm.gain.size(); ++at) {
    pairs[2 * at] = norm.gain[at];
    pairs[2 * at + 1] = norm.bias.empty() ? 0 : norm.bias[at];
  }
  return range;
}

}  // namespace

ResidentLinear::ResidentLinear(const LinearSpec& spec, Queue& queue, cpu::Workers& workers)
    : packing_{.columns = spec.inputs() / spec.window,
               .window = spec.window,
               .row_step = spec.step,
               .depth = padded_depth(spec.inputs())},
      outputs_(spec.outputs()),
      activation_(spec.activation),
      gated_(spec.gated),
      residual_(spec.residual) {
  check_limits(spec);
  if (spec.norm) {
    norm_ = upload_norm(*spec.norm, queue);
    packing_.normalised = 1;
    packing_.centred = spec.norm->kind == Norm::Kind::layer ? 1 : 0;
    packing_.epsilon = spec.norm->epsilon;
  }
  const int most = slab_outputs(spec.inputs());
  int before = 0;
  for (const Projection& projection : spec.parts) {
    Part& part = parts_.emplace_back();
    for (int first = 0; first < projection.weight.rows; first += most) {
      const int outputs = std::min(most, projection.weight.rows - first);
      part.push_back({upload_slab(projection, first, outputs, queue, workers), before + first, outputs});
    }
    if (!gated_) before += projection.weight.rows;
  }
}

void ResidentLinear::record(Queue& queue, Rows input, Rows output, bool separately) const {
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
    record_pass(queue, read, {output.buffer, output.first + done, count}, separately && parts_.size() > 1);
  }
}

void ResidentLinear::record_pass(Queue& queue, Rows input, Rows output, bool separately) const {
  using Use = MirroredBuffer::Use;
  const Range source = MirroredBuffer::on_device(input, Use::read);
  const bool replaces = !residual_ && outputs_ == output.buffer->columns();
  const Range packed = queue.scratch().part(0, kHalfScratch);
  const Range factors = queue.scratch().part(kHalfScratch, kHalfScratch);
  const Operands operands{output.count, packed,
                          MirroredBuffer::on_device(output, replaces ? Use::replace : Use::change), factors};
  Packing packing = packing_;
  packing.stride = device_stride(input.buffer->columns());
  const auto pack_input = [&] {
    queue.dispatch(Dispatch::pack_input, {source, norm_.memory ? norm_ : source, packed}, packing, {output.count});
  };
  Epilogue epilogue{device_stride(output.buffer->columns()), 0, activation_, residual_ ? 1 : 0};

  pack_input();
  if (gated_) {
    epilogue.factor_stride = device_stride(outputs_);
    project(queue, parts_[1], {output.count, packed, factors, packed},
            {epilogue.factor_stride, 0, Activation::none, 0});
    project(queue, parts_[0], operands, epilogue);
    return;
  }
  for (const Part& part : parts_) {
    if (separately && &part != &parts_.front()) {
      queue.submit();
      pack_input();
    }
    project(queue, part, operands, epilogue);
  }
}

void ResidentLinear::project(Queue& queue, const Part& part, const Operands& operands, Epilogue epilogue) const {
  for (const Slab& slab : part) {
    const ShaderProduct product{operands.rows, slab.outputs, packing_.depth};
    const struct {
      int rows, columns, quads, first_output;
      Epilogue epilogue;
    } constants{product.rows, product.columns, product.quads(), slab.first_output, epilogue};
    queue.dispatch(product.tiled() ? Dispatch::project_tile : Dispatch::project_row,
                   {operands.input, slab.panels, operands.output, operands.factors}, constants, product.workgroups(),
                   TexelFormats{VK_FORMAT_R32G32B32A32_SFLOAT, VK_FORMAT_R16G16B16A16_SFLOAT});
  }
}

}  // namespace quire::accel::board
