#include "models/weights/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "base/pages.h"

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

Checkpoint::Checkpoint(std::string origin, const StoredTensors& tensors, accel::Backend& backend)
    : origin_(std::move(origin)), backend_(&backend), precision_(backend.precision()) {
  for (const std::shared_ptr<StoredTensor>& tensor : tensors) {
    const std::string name = without_prefix(tensor->name());
    if (tensors_.contains(name)) reject("{} holds a second tensor {}", tensor->file()->file().name(), name);
    tensors_[name] = {.stored = tensor};
    files_.insert(tensor->file());
  }
}

std::int64_t Checkpoint::rows_of(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) return 0;
  const std::vector<std::int64_t>& shape = found->second.stored->info().shape;
  return shape.empty() ? 0 : shape.front();
}

accel::Matrix Checkpoint::take(const std::string& name, const std::vector<std::int64_t>& shape,
                               execution::Precision precision) {
  const int rows = static_cast<int>(shape.front());
  const int columns = std::accumulate(shape.begin() + 1, shape.end(), 1, std::multiplies<int>());
  if (backend_ == nullptr) return {.rows = rows, .columns = columns};  // only shapes are wanted

  const auto found = tensors_.find(name);
  if (found == tensors_.end()) reject("{} has no tensor {}, which its config.json calls for", origin_, name);
  const std::shared_ptr<const StoredTensor> tensor = found->second.stored;
  const std::string& origin = tensor->file()->file().name();
  if (tensor->info().shape != shape) {
    reject("{}: {} has shape [{}], but config.json implies [{}]", origin, name, fmt::join(tensor->info().shape, ", "),
           fmt::join(shape, ", "));
  }
  if (!tensor->is_float()) {
    reject("{}: {} is {}, and only F32, F16 and BF16 can be read", origin, name, tensor->info().dtype);
  }
  found->second.used = true;
  return {.rows = rows, .columns = columns, .read = [tensor, columns, precision](int first, int count, float* out) {
            tensor->read(Bytes(first) * columns, {out, Bytes(count) * columns}, precision);
          }};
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
  struct Copy {
    std::once_flag made;
    Pages floats;
  };
  return {.rows = rows,
          .columns = columns,
          .read = [stored = take(name, {columns, rows}, precision_), copy = std::make_shared<Copy>()](
                      int first, int count, float* out) {
            std::call_once(copy->made, [&] {
              copy->floats = Pages(sizeof(float) * stored.rows * stored.columns, Pages::Size::huge);
              stored.read(0, stored.rows, copy->floats.data<float>());
            });
            for (std::ptrdiff_t column = 0; column < stored.rows; ++column) {
              const float* values = copy->floats.data<float>() + column * stored.columns + first;
              for (std::ptrdiff_t row = 0; row < count; ++row) out[row * stored.rows + column] = values[row];
            }
          }};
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
      reject("{} holds {}, which has no place in the model that config.json describes",
             tensor.stored->file()->file().name(), name);
    }
  }
}

WeightFiles Checkpoint::finish_loading() const {
  WeightFiles still_read;
  for (const auto& [name, tensor] : tensors_) {
    const StoredTensor& stored = *tensor.stored;
    const bool passed_over = !tensor.used && stored.is_float() && !is_saved_mask(name);
    if (stored.is_guarded() || passed_over) stored.read_the_rest(backend_->threads());
    if (stored.is_guarded()) still_read.insert(stored.file());
  }
  for (const auto& file : files_) file->refuse_if_written_since_opened();
  return still_read;
}

}  // namespace quire::models
