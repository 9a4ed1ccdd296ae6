#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "accel/backend.h"
#include "execution/tensor_info.h"
#include "models/weights/number_type.h"
#include "models/weights/weight_file.h"

namespace quire::models {

// One tensor in its file, in its stored format. Reading it gives the values that were loaded, all of them finite, or an
// Error.
class StoredTensor {
 public:
  StoredTensor(std::shared_ptr<const WeightFile> file, std::string name, execution::TensorInfo info,
               const accel::VectorMath& math);

  const std::shared_ptr<const WeightFile>& file() const { return file_; }
  const std::string& name() const { return name_; }
  const execution::TensorInfo& info() const { return info_; }
  // Any other tensor may be read only as bytes.
  bool holds_weights() const { return type_.has_value(); }

  // For a matrix that is also read after loading, in whole rows. The first read of each row leaves a checksum, which
  // later reads must match. Times and sizes cannot vouch for a file: `cp -p` may leave both as they were.
  void guard_rows();
  bool is_guarded() const { return !checksums_.empty(); }

  // `first` counts values. Refuses one that weights of `precision` cannot hold. Safe from several threads.
  void read(Bytes first, std::span<float> out, execution::Precision precision) const;
  // For a matrix with a grid: fills [count][blocks in a row]. Safe from several threads.
  void read_grid(int first_row, int count, accel::GridBlock* blocks) const;
  // For a tensor that is part of a format of several. Nothing is checked. Safe from several threads.
  void read_bytes(Bytes first, std::span<std::byte> out) const;
  // For what such a format makes of them: refuses the values that read() would refuse.
  void check_values(Bytes first, std::span<const float> values, execution::Precision precision) const;
  // Reads all of the tensor but the rows that have their checksum.
  void read_the_rest(accel::ThreadPool& threads) const;

 private:
  const NumberType& type() const;
  std::size_t values_per_piece() const;
  // Into a buffer of the calling thread's, until its next call.
  std::span<const std::byte> read_stored(Bytes first, Bytes values) const;
  bool compare_checksums(Bytes first_row, std::span<const std::byte> rows) const;

  std::shared_ptr<const WeightFile> file_;
  std::string name_;
  execution::TensorInfo info_;
  const accel::VectorMath& math_;
  std::optional<NumberType> type_;
  std::size_t row_values_ = 1;                                 // once guarded, of one row
  mutable std::vector<std::atomic<std::uint32_t>> checksums_;  // [rows]; 0 until the row is read
};

using StoredTensors = std::vector<std::shared_ptr<StoredTensor>>;

}  // namespace quire::models
