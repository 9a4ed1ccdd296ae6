#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "accel/backend.h"
#include "models/weights/stored_tensor.h"

namespace quire::models {

// A model's tensors, by name without a prefix such as `model.`. Of a multimodal model, only the language model's. Each
// accessor checks the shape that the config implies. Matrices are read with pread when asked for, so no file is ever
// resident, and each read checks its values.
class Checkpoint {
 public:
  // Has every tensor and no data: enough to measure a model from its config.
  Checkpoint() = default;
  // Has these tensors and no data. `origin` names the model in messages.
  Checkpoint(std::string origin, const execution::TensorInfos& tensors);
  // `backend` must outlive the matrices.
  Checkpoint(std::string origin, const StoredTensors& tensors, accel::Backend& backend);

  bool has(const std::string& name) const { return has_every_tensor_ || tensors_.contains(name); }
  // Unlike has(), false where the tensors are not known.
  bool stores(const std::string& name) const { return tensors_.contains(name); }
  // As stored. Empty for a tensor that is not.
  std::vector<std::int64_t> shape_of(const std::string& name) const;

  std::vector<float> vector(const std::string& name, int size);
  // A small tensor's values, in order. Dimensions of 1 may be left out, of `shape` and in the file.
  std::vector<float> values(const std::string& name, const std::vector<std::int64_t>& shape);
  accel::Matrix matrix(const std::string& name, int rows, int columns);
  // A matrix of one row, which may be stored as a vector.
  accel::Matrix row(const std::string& name, int columns);
  // A matrix whose rows are also read while the model serves. No other may be read after finish_loading().
  accel::Matrix table(const std::string& name, int rows, int columns);
  // One that transformers stores as [columns][rows]. The last such matrix that was read is kept in memory, whole.
  accel::Matrix transposed(const std::string& name, int rows, int columns);
  // Stored as [count][rows][columns], given as [count x rows][columns].
  accel::Matrix stack(const std::string& name, int count, int rows, int columns);
  // Matrix `index` of those that are stored as [count][columns][rows].
  accel::Matrix transposed_in_stack(const std::string& name, int count, int index, int rows, int columns);
  // As stack(), from the MXFP4 tensors `name`_blocks and `name`_scales.
  accel::Matrix mxfp4_stack(const std::string& name, int count, int rows, int columns);
  // Stored as [outputs][channels][taps], or in that order with another `shape`. Given as [outputs][taps][channels].
  accel::Matrix filters(const std::string& name, int outputs, int channels, int taps,
                        std::vector<std::int64_t> shape = {});

  // `name`.weight, with `name`.bias if `biased`.
  accel::Projection projection(const std::string& name, int outputs, int inputs, bool biased);
  accel::Norm layer_norm(const std::string& name, int size, float epsilon);
  accel::Norm rms_norm(const std::string& name, int size, float epsilon);

  // For a tensor that may be there, and is not needed.
  void pass_over(const std::string& name);
  // A layer's tensor that nothing took means that the config describes another model than the weights do.
  void refuse_unused_layers() const;

  // Differs whenever one of the files has been written to, or replaced.
  std::string identity() const;

  // Checks the values that loading has not read, and that no file changed meanwhile. Returns the tables' files.
  WeightFiles finish_loading() const;

 private:
  struct Tensor {
    execution::TensorInfo info;
    std::string file;                      // for messages
    std::shared_ptr<StoredTensor> stored;  // null without data
    bool used = false;
  };

  class WholeCopy;

  void add(const std::string& stored_name, Tensor tensor);
  // Checks the shape, and marks the tensor as used.
  const Tensor& claim(const std::string& name, const std::vector<std::int64_t>& shape);
  // The tensor's values, `columns` to a row. They must fit `precision`.
  accel::Matrix take(const std::string& name, const std::vector<std::int64_t>& shape, int columns,
                     execution::Precision precision);
  accel::Matrix take_float8(const std::string& name, int rows, int columns);
  accel::Matrix transpose(const std::string& key, const accel::Matrix& stored) const;

  std::string origin_;
  bool has_every_tensor_ = true;
  accel::Backend* backend_ = nullptr;
  execution::Precision precision_ = execution::Precision::fp32;  // of packed matrices
  WeightFiles files_;
  std::shared_ptr<WholeCopy> whole_copy_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace quire::models
