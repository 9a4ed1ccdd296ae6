#include "models/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "accel/vector_math.h"
#include "base/error.h"
#include "base/pages.h"
#include "base/weight_files.h"

namespace quire::models {
namespace {

std::vector<std::string> weight_files(const std::filesystem::path& folder) {
  if (exists(folder / kWeightsFile)) return {kWeightsFile};
  if (!exists(folder / kIndexFile)) reject_without_weights(folder.native());
  return shards_named_in(read_file(folder / kIndexFile), folder / kIndexFile);
}

std::string without_prefix(std::string_view name) {
  for (const std::string_view prefix : {"transformer.", "model."}) {
    if (name.starts_with(prefix)) return std::string(name.substr(prefix.size()));
  }
  return std::string(name);
}

void read_floats(const File& file, const execution::TensorInfo& info, const accel::VectorMath& math, Bytes first,
                 std::span<float> out) {
  if (info.dtype == "F32") return file.read_at(info.offset + first * sizeof(float), out.data(), out.size_bytes());
  constexpr std::size_t kPiece = 16384;
  std::uint16_t stored[kPiece];
  for (std::size_t done = 0; done < out.size(); done += kPiece) {
    const std::span<float> piece = out.subspan(done, std::min(kPiece, out.size() - done));
    file.read_at(info.offset + (first + done) * sizeof *stored, stored, piece.size() * sizeof *stored);
    info.dtype == "F16" ? math.widen_halves(stored, piece) : math.widen_bfloats(stored, piece);
  }
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder, const accel::VectorMath& math)
    : folder_(folder), math_(&math) {
  for (const std::string& name : weight_files(folder)) add_file(folder / name);
}

void Checkpoint::add_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(File::open(path));
  const auto read = [&](Bytes offset, Bytes count) {
    std::string bytes(count, '\0');
    file->read_at(offset, bytes.data(), count);
    return bytes;
  };
  constexpr Bytes kPrefix = execution::kSafetensorsPrefixBytes;
  const Bytes header = execution::safetensors_header_bytes(read(0, std::min(kPrefix, file->size())), file->name());
  if (kPrefix + header > file->size()) reject("{} is cut short, inside its header", file->name());
  for (auto& [name, info] : execution::parse_safetensors_header(read(kPrefix, header), file->size(), file->name())) {
    if (!tensors_.emplace(without_prefix(name), Tensor{file, std::move(info)}).second) {
      reject("{} holds a second tensor {}", file->name(), without_prefix(name));
    }
  }
}

std::int64_t Checkpoint::rows_of(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() || found->second.info.shape.empty() ? 0 : found->second.info.shape.front();
}

accel::Matrix Checkpoint::take(const std::string& name, const std::vector<std::int64_t>& shape) {
  const int rows = static_cast<int>(shape.front());
  const int columns = std::accumulate(shape.begin() + 1, shape.end(), 1, std::multiplies<int>());
  if (math_ == nullptr) return {rows, columns};

  const auto found = tensors_.find(name);
  if (found == tensors_.end()) reject("{} has no tensor {}, which its config.json calls for", folder_.string(), name);
  Tensor& tensor = found->second;
  if (tensor.info.shape != shape) {
    reject("{}: {} has shape [{}], but config.json implies [{}]", tensor.file->name(), name,
           fmt::join(tensor.info.shape, ", "), fmt::join(shape, ", "));
  }
  if (tensor.info.dtype != "F32" && tensor.info.dtype != "F16" && tensor.info.dtype != "BF16") {
    reject("{}: {} is {}, and only F32, F16 and BF16 can be read", tensor.file->name(), name, tensor.info.dtype);
  }
  tensor.used = true;
  return {rows, columns, [tensor, columns, math = math_](int first, int count, float* out) {
            read_floats(*tensor.file, tensor.info, *math, Bytes(first) * columns, {out, Bytes(count) * columns});
          }};
}

std::vector<float> Checkpoint::vector(const std::string& name, int size) {
  const accel::Matrix stored = take(name, {size});
  if (!stored.read) return {};
  std::vector<float> values(size);
  stored.read(0, size, values.data());
  return values;
}

accel::Matrix Checkpoint::matrix(const std::string& name, int rows, int columns) { return take(name, {rows, columns}); }

accel::Matrix Checkpoint::transposed(const std::string& name, int rows, int columns) {
  struct Copy {
    std::once_flag made;
    Pages floats;
  };
  return {rows, columns,
          [stored = take(name, {columns, rows}), copy = std::make_shared<Copy>()](int first, int count, float* out) {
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
  return {outputs, channels * taps,
          [stored = take(name, {outputs, channels, taps}), channels, taps](int first, int count, float* out) {
            std::vector<float> filter(stored.columns);
            for (int row = first; row < first + count; ++row, out += stored.columns) {
              stored.read(row, 1, filter.data());
              for (int at = 0; at < stored.columns; ++at) out[at % taps * channels + at / taps] = filter[at];
            }
          }};
}

accel::Projection Checkpoint::projection(const std::string& name, int outputs, int inputs, bool biased) {
  return {matrix(name + ".weight", outputs, inputs), biased ? vector(name + ".bias", outputs) : std::vector<float>()};
}

accel::Norm Checkpoint::layer_norm(const std::string& name, int size, float epsilon) {
  return {accel::Norm::Kind::layer, vector(name + ".weight", size), vector(name + ".bias", size), epsilon};
}

accel::Norm Checkpoint::rms_norm(const std::string& name, int size, float epsilon) {
  return {accel::Norm::Kind::rms, vector(name + ".weight", size), {}, epsilon};
}

void Checkpoint::refuse_unused_layers() const {
  for (const auto& [name, tensor] : tensors_) {
    const bool of_layer = name.starts_with("h.") || name.find("layers.") != std::string::npos;
    // Older transformers saved the causal mask and the rotary frequencies, which follow from the config.
    const bool derived = name.ends_with(".attn.bias") || name.ends_with(".masked_bias") || name.ends_with(".inv_freq");
    if (of_layer && !derived && !tensor.used) {
      reject("{} holds {}, which has no place in the model that config.json describes", tensor.file->name(), name);
    }
  }
}

}  // namespace quire::models
