#include "models/parakeet/relative_attention.h"

#include <algorithm>
#include <cmath>

#include "accel/thread_pool.h"

namespace quire::models {
namespace {

using accel::PanelMatrix;

constexpr int kMostKeys = Conformer::kMostFrames;
constexpr int kMostHeadSize = accel::kMaxPackedHeadSize;
// Each further query of a block adds a distance that the others have no use for.
constexpr int kBlockQueries = 24;
static_assert(kMostKeys % PanelMatrix::kColumnStep == 0 && DistanceKeys::kColumns <= PanelMatrix::kMostColumns);

PanelMatrix::Shape distances_shape(const TransformerShape& shape, execution::Precision precision) {
  using enum execution::Precision;
  return {.columns = DistanceKeys::kColumns, .depth = shape.head_size, .precision = precision == fp32 ? fp32 : fp16};
}

PanelMatrix::Shape keys_shape(int head_size, int frames) {
  return {.columns = round_up(frames, PanelMatrix::kColumnStep), .depth = head_size};
}

PanelMatrix::Shape values_shape(int head_size, int frames) {
  return {.columns = round_up(head_size, PanelMatrix::kColumnStep), .depth = round_up(frames, PanelMatrix::kDepthStep)};
}

Bytes bytes_of_head(int head_size) {
  return keys_shape(head_size, kMostKeys).bytes() + values_shape(head_size, kMostKeys).bytes();
}

// The sine and the cosine of each distance at each frequency, in turn.
void write_sinusoids(const accel::VectorMath& math, const PanelMatrix& sinusoids, int width) {
  std::vector<float> values(DistanceKeys::kColumns);
  for (int element = 0; element < width; ++element) {
    const float exponent = static_cast<float>(element - element % 2) / static_cast<float>(width);
    const float frequency = 1 / std::pow(10000.F, exponent);
    for (int column = 0; column < DistanceKeys::kColumns; ++column) {
      const float angle = static_cast<float>(kMostKeys - 1 - column) * frequency;
      values[column] = element % 2 == 0 ? std::sin(angle) : std::cos(angle);
    }
    sinusoids.set_depth(math, element, values.data());
  }
}

}  // namespace

Bytes DistanceKeys::bytes_for(const TransformerShape& shape, execution::Precision precision) {
  return distances_shape(shape, precision).bytes() * shape.layers * shape.query_heads;
}

DistanceKeys::DistanceKeys(accel::Backend& backend, const TransformerShape& shape,
                           std::span<const accel::Matrix> relative_k_proj, PackedCache& cache)
    : shape_(shape),
      head_shape_(distances_shape(shape, backend.precision())),
      memory_(bytes_for(shape, backend.precision())) {
  if (!cache.restores()) project(backend, relative_k_proj);
  cache.transfer({memory_.data(), bytes_for(shape, backend.precision())});
}

PanelMatrix DistanceKeys::of_head(int layer, int head) const {
  return {head_shape_, memory_.data() + (layer * shape_.query_heads + head) * head_shape_.bytes()};
}

// With the weights as the rows of the product, it comes out in the order that a panel has.
void DistanceKeys::project(accel::Backend& backend, std::span<const accel::Matrix> relative_k_proj) const {
  constexpr int kRows = PanelMatrix::kDepthStep;
  const accel::VectorMath& math = backend.math();
  const PanelMatrix::Shape all{.columns = kColumns, .depth = shape_.width};
  const Pages memory(all.bytes());
  const PanelMatrix sinusoids(all, memory.data());
  write_sinusoids(math, sinusoids, shape_.width);
  backend.threads().run(shape_.layers * shape_.query_heads, [&](int task, int /*thread*/) {
    const int layer = task / shape_.query_heads;
    const int head = task % shape_.query_heads;
    std::vector<float> weights(static_cast<std::size_t>(kRows) * shape_.width);
    std::vector<float> products(std::size_t{kRows} * kColumns);
    const accel::HostRows keys{products.data(), kColumns};
    for (int first = 0; first < shape_.head_size; first += kRows) {
      relative_k_proj[layer].read(head * shape_.head_size + first, kRows, weights.data());
      sinusoids.multiply(math, weights, {0, kColumns}, keys, {});
      for (int row = 0; row < kRows; ++row) of_head(layer, head).set_depth(math, first + row, keys[row]);
    }
  });
}

// One head of one layer, over one window.
struct RelativeAttention::Head {
  int frames;
  int size;
  accel::HostRows queries;  // its K and V are `width` and twice that further on
  std::ptrdiff_t width;
  const float* bias_u;
  const float* bias_v;
  PanelMatrix distances;
  PanelMatrix keys;
  PanelMatrix values;

  // Whatever pads the keys is left as it was, since the scores that it gives are not read.
  void pack(const accel::VectorMath& math) const {
    constexpr int kPanel = PanelMatrix::kPanelColumns;
    for (int frame = 0; frame < frames; ++frame) {
      const float* key = queries[frame] + width;
      float* packed = keys.panel_at(frame - frame % kPanel) + frame % kPanel;
      for (std::ptrdiff_t element = 0; element < size; ++element) packed[element * kPanel] = key[element];
    }
    float padded[kMostHeadSize] = {};
    for (int frame = frames; frame < values_shape(size, frames).depth; ++frame) values.set_depth(math, frame, padded);
    for (int frame = 0; frame < frames; ++frame) {
      std::copy_n(queries[frame] + 2 * width, size, padded);
      values.set_depth(math, frame, padded);
    }
  }

  void attend(const accel::VectorMath& math, int first, int count, accel::HostRows output) const {
    constexpr int kStep = PanelMatrix::kColumnStep;
    constexpr int kScoreStride = DistanceKeys::kColumns + PanelMatrix::kPanelColumns;
    alignas(64) float by_distance[kBlockQueries * kScoreStride];
    alignas(64) float inputs[kBlockQueries * kMostKeys];
    const auto biased_queries = [&](const float* bias) {
      const accel::HostRows biased{inputs, size};
      for (int row = 0; row < count; ++row) {
        std::copy_n(queries[first + row], size, biased[row]);
        math.add({biased[row], static_cast<std::size_t>(size)}, bias, 0);
      }
      return std::span<const float>(inputs, biased[count]);
    };

    // Each query's first key is one column before that of the query above it. So with a stride that is one short, the
    // scores by distance are in the order of the keys.
    const int first_key = kMostKeys - 1 - first;
    const accel::HostRows scores{by_distance + first_key, kScoreStride - 1};
    const PanelMatrix::Columns needed{(first_key - count + 1) / kStep * kStep, round_up(first_key + frames, kStep)};
    distances.multiply(math, biased_queries(bias_v), needed, {by_distance, kScoreStride}, {});
    keys.multiply(math, biased_queries(bias_u), {0, keys_shape(size, frames).columns}, scores, {.adds = true});

    const PanelMatrix::Shape shape = values_shape(size, frames);
    const accel::HostRows weights{inputs, shape.depth};
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    float totals[kBlockQueries];
    for (int row = 0; row < count; ++row) {
      const std::span<const float> logits(scores[row], frames);
      totals[row] = math.exp_sum(logits, math.maximum(logits), scale, weights[row]);
      std::fill(weights[row] + frames, weights[row] + shape.depth, 0.F);
    }
    const accel::HostRows sums{by_distance, shape.columns};
    values.multiply(math, {inputs, weights[count]}, {0, shape.columns}, sums, {});
    for (int row = 0; row < count; ++row) {
      math.scale({sums[row], static_cast<std::size_t>(size)}, 1 / totals[row]);
      std::copy_n(sums[row], size, output[first + row]);
    }
  }
};

Bytes RelativeAttention::bytes_for(const TransformerShape& shape) {
  return shape.query_heads * bytes_of_head(shape.head_size);
}

RelativeAttention::Head RelativeAttention::head_of(int layer, int head, accel::HostRows qkv, int frames) const {
  const int size = model_.shape.head_size;
  const int column = head * size;
  std::byte* memory = memory_.data() + head * bytes_of_head(size);
  return {.frames = frames,
          .size = size,
          .queries = {qkv.data + column, qkv.stride},
          .width = model_.shape.width,
          .bias_u = &model_.layers[layer].bias_u[column],
          .bias_v = &model_.layers[layer].bias_v[column],
          .distances = distances_.of_head(layer, head),
          .keys = {keys_shape(size, frames), memory},
          .values = {values_shape(size, frames), memory + keys_shape(size, kMostKeys).bytes()}};
}

// A thread takes a whole head where there are enough of them, so that what it packed is still in its cache.
void RelativeAttention::attend(accel::Backend& backend, int layer, accel::Rows qkv, accel::Rows output) const {
  const accel::VectorMath& math = backend.math();
  const accel::HostRows inputs = backend.read(qkv);
  const accel::HostRows outputs = backend.overwrite(output);
  const int heads = model_.shape.query_heads;
  const int blocks = divide_up(qkv.count, kBlockQueries);
  const int shares = heads % backend.threads().size() == 0 ? 1 : blocks;
  if (shares > 1)
    backend.threads().run(heads, [&](int head, int /*thread*/) { head_of(layer, head, inputs, qkv.count).pack(math); });
  backend.threads().run(heads * shares, [&](int task, int /*thread*/) {
    const Head head = head_of(layer, task / shares, inputs, qkv.count);
    if (shares == 1) head.pack(math);
    const int column = task / shares * head.size;
    for (int block = task % shares; block < blocks; block += shares) {
      const int first = block * kBlockQueries;
      head.attend(math, first, std::min(kBlockQueries, qkv.count - first), {outputs.data + column, outputs.stride});
    }
  });
}

}  // namespace quire::models
