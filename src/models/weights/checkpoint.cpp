#include "models/weights/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "base/pages.h"
#include "models/weights/select_rows.h"

namespace quire::models {
namespace {

std::string without_prefix(std::string_view name) {
  for (const std::string_view prefix : {"transformer.", "model."}) {
    if (name.starts_with(prefix)) return std::string(name.substr(prefix.size()));
  }
  return std::string(name);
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
  if (tensors_.contains(name)) reject("{} holds a second tensor {}", tensor.file, name);
  tensors_[name] = std::move(tensor);
}

std::int64_t Checkpoint::rows_of(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) return 0;
  const std::vector<std::int64_t>& shape = found->second.info.shape;
  return shape.empty() ? 0 : shape.front();
}

accel::Matrix Checkpoint::take(const std::string& name, const std::vector<std::int64_t>& shape,
                               execution::Precision precision) {
  const int rows = static_cast<int>(shape.front());
  const int columns = std::accumulate(shape.begin() + 1, shape.end(), 1, std::multiplies<int>());
  accel::Matrix matrix{.rows = rows, .columns = columns};
  if (has_every_tensor_) return matrix;

  const auto found = tensors_.find(name);
  if (found == tensors_.end()) reject("{} has no tensor {}, which its config calls for", origin_, name);
  Tensor& tensor = found->second;
  const execution::TensorInfo& info = tensor.info;
  if (info.shape != shape) {
    reject("{}: {} has shape [{}], but the config implies [{}]", tensor.file, name, fmt::join(info.shape, ", "),
           fmt::join(shape, ", "));
  }
  const std::optional<NumberType> type = NumberType::named(info.dtype);
  if (!type)
    reject("{}: {} is {}, and only F32, F16, BF16 and GGUF's quantised types can be read", tensor.file, name,
           info.dtype);
  // Its rows would be parts of a block.
  if (type->is_quantized() && shape.size() != 2)
    reject("{}: {} is {}, and only a matrix may be quantised", tensor.file, name, info.dtype);
  tensor.used = true;
  matrix.quantized = type->is_quantized();
  matrix.grid = type->grid();
  if (!tensor.stored) return matrix;

  matrix.read = [stored = tensor.stored, columns, precision](int first, int count, float* out) {
    stored->read(Bytes(first) * columns, {out, Bytes(count) * columns}, precision);
  };
  if (matrix.grid) matrix.read_grid = std::bind_front(&StoredTensor::read_grid, tensor.stored);
  const int head = info.interleaved_head_size;
  if (head == 0) return matrix;
  return select_rows(matrix, rows,
                     [head](int row) { return row / head * head + row % (head / 2) * 2 + row % head / (head / 2); });
}

std::vector<float> Checkpoint::vector(const std::string& name, int size) {
  const accel::Matrix stored = take(name, {size}, execution::Precision::fp32);
  if (!stored.read) return {};
  std::vector<float> values(size);
  stored.read(0, size, values.data());
  return values;
}

accel::Matrix Checkpoint::matrix(const std::string& name, int rows, int columns) {
  return take(name, {rows, columns}, precision_);
}

accel::Matrix Checkpoint::table(const std::string& name, int rows, int columns) {
  accel::Matrix table = matrix(name, rows, columns);
  if (table.read) tensors_.at(name).stored->guard_rows();
  return table;
}

accel::Matrix Checkpoint::transposed(const std::string& name, int rows, int columns) {
  const auto found = tensors_.find(name);
  if (found != tensors_.end() && found->second.info.transposed) return matrix(name, rows, columns);
  const accel::Matrix stored = take(name, {columns, rows}, precision_);
  const auto read = [name, stored, copy = whole_copy_](int first, int count, float* out) {
    const std::shared_ptr<const Pages> floats = copy->of(name, stored);
    for (std::ptrdiff_t column = 0; column < stored.rows; ++column) {
      const float* values = floats->data<float>() + column * stored.columns + first;
      for (std::ptrdiff_t row = 0; row < count; ++row) out[row * stored.rows + column] = values[row];
    }
  };
  return {.rows = rows, .columns = columns, .read = read};
}

accel::Matrix Checkpoint::filters(const std::string& name, int outputs, int channels, int taps) {
  return {.rows = outputs,
          .columns = channels * taps,
          .read = [stored = take(name, {outputs, channels, taps}, precision_), channels, taps](int first, int count,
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

void Checkpoint::refuse_unused_layers() const {
  for (const auto& [name, tensor] : tensors_) {
    const bool of_layer = name.starts_with("h.") || name.find("layers.") != std::string::npos;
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
    const bool passed_over = !tensor.used && stored.holds_weights() && !is_saved_mask(name);
    if (stored.is_guarded() || passed_over) stored.read_the_rest(backend_->threads());
    if (stored.is_guarded()) still_read.insert(stored.file());
  }
  for (const auto& file : files_) file->refuse_if_written_since_opened();
  return still_read;
}

}  // namespace quire::models
