#include "models/weights/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/pages.h"
#include "execution/onnx/piper_model.h"
#include "models/weights/scaled_formats.h"
#include "models/weights/select_rows.h"

namespace quire::models {
namespace {

std::string without_prefix(std::string_view name) {
  for (const std::string_view prefix : {"transformer.", "model.language_model.", "language_model.model.",
                                        "language_model.", "model.", "bert.", "roberta."}) {
    if (name.starts_with(prefix)) return std::string(name.substr(prefix.size()));
  }
  return std::string(name);
}

// What multimodal checkpoints hold beside their language model, and Qwen's layers for predicting further tokens.
bool is_of_another_model(std::string_view name) {
  const std::string_view part = name.substr(0, name.find('.'));
  const auto is_in_part = [part](std::string_view word) { return part.find(word) != std::string_view::npos; };
  return std::ranges::any_of(std::array{"vision", "visual", "audio", "multi_modal", "mtp"}, is_in_part);
}

std::vector<std::int64_t> without_ones(std::vector<std::int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

std::int64_t count_of(const std::vector<std::int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<std::int64_t>());
}

// Older transformers saved the causal mask, which follows from the config and may hold an infinity.
bool is_saved_mask(std::string_view name) { return name.ends_with(".attn.bias") || name.ends_with(".masked_bias"); }

}  // namespace

// The floats of the one matrix that was asked for last. Safe from several threads.
class Checkpoint::WholeCopy {
 public:
  std::shared_ptr<const Pages> of(const std::string& name, const accel::Matrix& matrix) {
    const std::scoped_lock lock(mutex_);
    if (!floats_ || name != name_) {
      floats_.reset();
      const auto floats = std::make_shared<Pages>(sizeof(float) * matrix.rows * matrix.columns, Pages::Size::huge);
      matrix.read(0, matrix.rows, floats->data<float>());
      floats_ = floats;
      name_ = name;
    }
    return floats_;
  }

 private:
  std::mutex mutex_;
  std::string name_;
  std::shared_ptr<const Pages> floats_;
};

Checkpoint::Checkpoint(std::string origin, const execution::TensorInfos& tensors)
    : origin_(std::move(origin)), has_every_tensor_(false) {
  for (const auto& [name, info] : tensors) add(name, {.info = info, .file = origin_});
}

Checkpoint::Checkpoint(std::string origin, const StoredTensors& tensors, accel::Backend& backend)
    : origin_(std::move(origin)),
      has_every_tensor_(false),
      backend_(&backend),
      precision_(backend.precision()),
      whole_copy_(std::make_shared<WholeCopy>()) {
  for (const std::shared_ptr<StoredTensor>& tensor : tensors) {
    add(tensor->name(), {.info = tensor->info(), .file = tensor->file()->file().name(), .stored = tensor});
    files_.insert(tensor->file());
  }
}

void Checkpoint::add(const std::string& stored_name, Tensor tensor) {
  const std::string name = without_prefix(stored_name);
  if (is_of_another_model(name)) return;
  if (tensors_.contains(name)) reject("{} holds a second tensor {}", tensor.file, name);
  tensors_[name] = std::move(tensor);
}

std::vector<std::int64_t> Checkpoint::shape_of(const std::string& name) const {
  return stores(name) ? tensors_.at(name).info.shape : std::vector<std::int64_t>();
}

const Checkpoint::Tensor& Checkpoint::claim(const std::string& name, const std::vector<std::int64_t>& shape) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) reject("{} has no tensor {}, which its config calls for", origin_, name);
  Tensor& tensor = found->second;
  if (tensor.info.shape != shape) {
    reject("{}: {} has shape [{}], but the config implies [{}]", tensor.file, name, fmt::join(tensor.info.shape, ", "),
           fmt::join(shape, ", "));
  }
  tensor.used = true;
  return tensor;
}

accel::Matrix Checkpoint::take(const std::string& name, const std::vector<std::int64_t>& shape, int columns,
                               execution::Precision precision) {
  const int rows = static_cast<int>(count_of(shape) / columns);
  accel::Matrix matrix{.rows = rows, .columns = columns};
  if (has_every_tensor_) return matrix;

  const Tensor& tensor = claim(name, shape);
  const execution::TensorInfo& info = tensor.info;
  const std::optional<NumberType> type = NumberType::named(info.dtype);
  if (!type)
    reject("{}: {} is {}, and only F32, F16, BF16 and GGUF's quantised types can be read", tensor.file, name,
           info.dtype);
  // Its rows would be parts of a block.
  if (type->is_quantized() && (shape.size() < 2 || shape.back() != columns))
    reject("{}: {} is {}, and only a matrix may be quantised", tensor.file, name, info.dtype);
  matrix.quantized = type->is_quantized();
  matrix.grid = type->grid();
  if (!tensor.stored) return matrix;

  matrix.read = [stored = tensor.stored, columns, precision](int first, int count, float* out) {
    stored->read(Bytes(first) * columns, {out, Bytes(count) * columns}, precision);
  };
  if (matrix.grid) matrix.read_grid = std::bind_front(&StoredTensor::read_grid, tensor.stored);
  if (info.interleaved_heads == 0) return matrix;
  return select_rows(matrix, rows, [heads = info.interleaved_heads, size = info.interleaved_head_size](int row) {
    if (std::cmp_greater_equal(row / size, heads)) return row;
    return row / size * size + row % (size / 2) * 2 + row % size / (size / 2);
  });
}

accel::Matrix Checkpoint::take_float8(const std::string& name, int rows, int columns) {
  const Tensor& tensor = claim(name, {rows, columns});
  const std::string scales = name + "_scale_inv";
  const std::vector<std::int64_t> blocks{divide_up(rows, kFloat8Block), divide_up(columns, kFloat8Block)};
  const bool has_one_scale = count_of(tensors_.at(scales).info.shape) == 1;
  // Activations are not rounded to FP8 here, so they need no scale.
  pass_over(name.substr(0, name.rfind('.')) + ".activation_scale");
  return float8_matrix(tensor.stored, values(scales, has_one_scale ? std::vector<std::int64_t>() : blocks), rows,
                       columns, precision_);
}

std::vector<float> Checkpoint::vector(const std::string& name, int size) { return values(name, {size}); }

std::vector<float> Checkpoint::values(const std::string& name, const std::vector<std::int64_t>& shape) {
  const auto found = tensors_.find(name);
  const bool fits = found != tensors_.end() && without_ones(found->second.info.shape) == without_ones(shape);
  const accel::Matrix stored = take(name, fits ? found->second.info.shape : shape, 1, execution::Precision::fp32);
  if (!stored.read) return {};
  std::vector<float> values(stored.rows);
  stored.read(0, stored.rows, values.data());
  return values;
}

accel::Matrix Checkpoint::matrix(const std::string& name, int rows, int columns) {
  const bool is_float8 = stores(name) && tensors_.at(name).info.dtype == "F8_E4M3" && stores(name + "_scale_inv");
  return is_float8 ? take_float8(name, rows, columns) : take(name, {rows, columns}, columns, precision_);
}

accel::Matrix Checkpoint::row(const std::string& name, int columns) {
  const bool is_vector = stores(name) && tensors_.at(name).info.shape.size() == 1;
  return is_vector ? take(name, {columns}, columns, precision_) : matrix(name, 1, columns);
}

accel::Matrix Checkpoint::table(const std::string& name, int rows, int columns) {
  accel::Matrix table = take(name, {rows, columns}, columns, precision_);
  if (table.read) tensors_.at(name).stored->guard_rows();
  return table;
}

accel::Matrix Checkpoint::transposed(const std::string& name, int rows, int columns) {
  const auto found = tensors_.find(name);
  if (found != tensors_.end() && found->second.info.transposed) return matrix(name, rows, columns);
  return transpose(name, take(name, {columns, rows}, rows, precision_));
}

accel::Matrix Checkpoint::transpose(const std::string& key, const accel::Matrix& stored) const {
  const auto read = [key, stored, copy = whole_copy_](int first, int count, float* out) {
    const std::shared_ptr<const Pages> floats = copy->of(key, stored);
    for (std::ptrdiff_t column = 0; column < stored.rows; ++column) {
      const float* values = floats->data<float>() + column * stored.columns + first;
      for (std::ptrdiff_t row = 0; row < count; ++row) out[row * stored.rows + column] = values[row];
    }
  };
  return {.rows = stored.columns, .columns = stored.rows, .read = read};
}

accel::Matrix Checkpoint::stack(const std::string& name, int count, int rows, int columns) {
  return take(name, {count, rows, columns}, columns, precision_);
}

accel::Matrix Checkpoint::transposed_in_stack(const std::string& name, int count, int index, int rows, int columns) {
  const accel::Matrix stored = slice_rows(stack(name, count, columns, rows), index * columns, columns);
  return transpose(fmt::format("{}[{}]", name, index), stored);
}

accel::Matrix Checkpoint::mxfp4_stack(const std::string& name, int count, int rows, int columns) {
  if (columns % accel::kGridGroup != 0)
    reject("{}: MXFP4 needs rows of whole groups of 32, and {} has {}", origin_, name, columns);
  if (has_every_tensor_) return mxfp4_matrix(nullptr, nullptr, count * rows, columns, precision_);
  const int groups = columns / accel::kGridGroup;
  const Tensor& blocks = claim(name + "_blocks", {count, rows, groups, accel::kGridGroup / 2});
  const Tensor& scales = claim(name + "_scales", {count, rows, groups});
  if (blocks.info.dtype != "U8" || scales.info.dtype != "U8")
    reject("{}: the MXFP4 tensors of {} must be U8", blocks.file, name);
  return mxfp4_matrix(blocks.stored, scales.stored, count * rows, columns, precision_);
}

accel::Matrix Checkpoint::filters(const std::string& name, int outputs, int channels, int taps,
                                  std::vector<std::int64_t> shape) {
  if (shape.empty()) shape = {outputs, channels, taps};
  return {.rows = outputs,
          .columns = channels * taps,
          .read = [stored = take(name, shape, channels * taps, precision_), channels, taps](int first, int count,
                                                                                            float* out) {
            std::vector<float> filter(stored.columns);
            for (int row = first; row < first + count; ++row, out += stored.columns) {
              stored.read(row, 1, filter.data());
              for (int at = 0; at < stored.columns; ++at) out[at % taps * channels + at / taps] = filter[at];
            }
          }};
}

accel::Projection Checkpoint::projection(const std::string& name, int outputs, int inputs, bool biased) {
  return {.weight = matrix(name + ".weight", outputs, inputs),
          .bias = biased ? vector(name + ".bias", outputs) : std::vector<float>()};
}

accel::Norm Checkpoint::layer_norm(const std::string& name, int size, float epsilon) {
  return {.kind = accel::Norm::Kind::layer,
          .gain = vector(name + ".weight", size),
          .bias = vector(name + ".bias", size),
          .epsilon = epsilon};
}

accel::Norm Checkpoint::rms_norm(const std::string& name, int size, float epsilon) {
  return {.kind = accel::Norm::Kind::rms, .gain = vector(name + ".weight", size), .epsilon = epsilon};
}

void Checkpoint::pass_over(const std::string& name) {
  if (const auto found = tensors_.find(name); found != tensors_.end()) found->second.used = true;
}

void Checkpoint::refuse_unused_layers() const {
  for (const auto& [name, tensor] : tensors_) {
    const bool of_layer = name.starts_with("h.") || name.starts_with("encoder.layer.") ||
                          name.find("layers.") != std::string::npos || execution::is_vits_layer(name);
    // The rotary frequencies follow from the config too.
    const bool derived = is_saved_mask(name) || name.ends_with(".inv_freq");
    if (of_layer && !derived && !tensor.used) {
      reject("{} holds {}, which has no place in the model that its config describes", tensor.file, name);
    }
  }
}

std::string Checkpoint::identity() const {
  std::set<std::string> identities;
  for (const auto& file : files_) identities.insert(file->identity());
  return fmt::format("{}", fmt::join(identities, " "));
}

WeightFiles Checkpoint::finish_loading() const {
  WeightFiles still_read;
  for (const auto& [name, tensor] : tensors_) {
    const StoredTensor& stored = *tensor.stored;
    const bool is_unused_weight = !tensor.used && stored.holds_weights() && !is_saved_mask(name);
    if (stored.is_guarded() || is_unused_weight) stored.read_the_rest(backend_->threads());
    if (stored.is_guarded()) still_read.insert(stored.file());
  }
  for (const auto& file : files_) file->refuse_if_written_since_opened();
  return still_read;
}

}  // namespace quire::models
