#include "models/weights/stored_tensor.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <string_view>
#include <utility>

#include "accel/thread_pool.h"
#include "accel/vector_math.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace quire::models {
namespace {

// Few enough to be checked while they are still in the cache.
constexpr std::size_t kPieceValues = 16384;

// The least magnitude that is too large.
float overflow_threshold(execution::Precision precision) {
  // Anything smaller rounds to a finite half.
  if (precision == execution::Precision::fp16) return 65520;
  // Rounding to int8 sums the squares of values that it has made up to 5,000 times as large, in fp32.
  if (is_integer(precision)) return 1e14F;
  return std::numeric_limits<float>::infinity();
}

}  // namespace

StoredTensor::StoredTensor(std::shared_ptr<const WeightFile> file, std::string name, execution::TensorInfo info,
                           const accel::VectorMath& math)
    : file_(std::move(file)),
      name_(std::move(name)),
      info_(std::move(info)),
      math_(math),
      type_(NumberType::named(info_.dtype)) {}

const NumberType& StoredTensor::type() const {
  if (!type_) fail(Fault::internal, "{} is {}, which holds no weights", name_, info_.dtype);
  return *type_;
}

void StoredTensor::guard_rows() {
  row_values_ = info_.shape.back();
  checksums_ = std::vector<std::atomic<std::uint32_t>>(info_.shape.front());
}

std::size_t StoredTensor::values_per_piece() const { return std::max(kPieceValues / row_values_, 1UL) * row_values_; }

void StoredTensor::read(Bytes first, std::span<float> out, execution::Precision precision) const {
  if (type().bytes_of(first + out.size()) > info_.bytes) {
    fail(Fault::internal, "value {} is outside {}", first, name_);
  }
  while (!out.empty()) {
    const std::span<float> piece = out.first(std::min(values_per_piece(), out.size()));
    const std::span<const std::byte> stored = read_stored(first, piece.size());
    type().decode(stored.data(), piece, math_);
    const bool checked_before = is_guarded() && compare_checksums(first / row_values_, stored);
    if (!checked_before) check_values(first, piece, precision);
    first += piece.size();
    out = out.subspan(piece.size());
  }
}

void StoredTensor::read_the_rest(accel::ThreadPool& threads) const {
  const Bytes values = std::accumulate(info_.shape.begin(), info_.shape.end(), Bytes{1}, std::multiplies<Bytes>());
  const Bytes pieces = divide_up(values, values_per_piece());
  threads.run(threads.size(), [&](int task, int /*thread*/) {
    std::vector<float> buffer;
    for (Bytes piece = task * pieces / threads.size(); piece < (task + 1) * pieces / threads.size(); ++piece) {
      const Bytes first = piece * values_per_piece();
      const std::size_t count = std::min<Bytes>(values_per_piece(), values - first);
      if (is_guarded()) {
        const auto rows = std::span(checksums_).subspan(first / row_values_, count / row_values_);
        if (std::ranges::all_of(rows, [](const auto& checksum) { return checksum != 0; })) continue;
      }
      buffer.resize(count);
      // What was not read for packing is never rounded.
      read(first, buffer, execution::Precision::fp32);
    }
  });
}

std::span<const std::byte> StoredTensor::read_stored(Bytes first, Bytes values) const {
  thread_local std::vector<std::byte> buffer;
  const Bytes bytes = type().bytes_of(values);
  if (buffer.size() < bytes) buffer.resize(bytes);
  read_bytes(type().bytes_of(first), {buffer.data(), bytes});
  return {buffer.data(), bytes};
}

void StoredTensor::read_bytes(Bytes first, std::span<std::byte> out) const {
  try {
    file_->file().read_at(info_.offset + first, out.data(), out.size());
  } catch (const Error& error) {
    file_->give_up(error.what());
  }
}

void StoredTensor::read_grid(int first_row, int count, accel::GridBlock* blocks) const {
  const auto columns = static_cast<int>(info_.shape.back());
  const std::byte* stored = read_stored(Bytes(first_row) * columns, Bytes(count) * columns).data();
  for (int row = first_row; row < first_row + count; ++row) {
    for (int at = 0; at < columns; at += accel::kGridBlock, ++blocks) {
      const int values = std::min(accel::kGridBlock, columns - at);
      if (!type().read_grid_block(stored, values, *blocks)) {
        reject("{}: row {} of the tensor {} has a scale that is NaN, infinite or absurd, so the checkpoint is damaged",
               file_->file().name(), row, name_);
      }
      stored += type().bytes_of(values);
    }
  }
}

// True if every row had been read before.
bool StoredTensor::compare_checksums(Bytes first_row, std::span<const std::byte> rows) const {
  const std::size_t row_bytes = type().bytes_of(row_values_);
  bool all_known = true;
  for (Bytes row = first_row; !rows.empty(); ++row, rows = rows.subspan(row_bytes)) {
    const std::string_view bytes(reinterpret_cast<const char*>(rows.data()), row_bytes);
    const auto checksum = static_cast<std::uint32_t>(std::hash<std::string_view>{}(bytes) | 1);
    const std::uint32_t known = checksums_[row].load(std::memory_order_relaxed);
    if (known == 0) {
      checksums_[row].store(checksum, std::memory_order_relaxed);
      all_known = false;
    } else if (known != checksum) {
      file_->give_up(fmt::format("row {} of {} has changed", row, name_));
    }
  }
  return all_known;
}

void StoredTensor::check_values(Bytes first, std::span<const float> values, execution::Precision precision) const {
  const float threshold = overflow_threshold(precision);
  // One quick pass clears nearly every piece: no value exceeds their length, and a NaN fails every comparison.
  if (math_.dot(values, values.data()) < threshold * threshold / 2) return;
  const auto bad = std::ranges::find_if_not(values, [&](float value) { return std::abs(value) < threshold; });
  if (bad == values.end()) return;
  const Bytes index = first + (bad - values.begin());
  if (std::isfinite(*bad)) {
    reject("{}: the tensor {} holds {} at index {}, which overflows {} weights: use --precision fp32",
           file_->file().name(), name_, *bad, index, name_of(precision));
  }
  reject("{}: the tensor {} holds {} at index {}, so the checkpoint is damaged", file_->file().name(), name_,
         std::isnan(*bad) ? "NaN" : "infinity", index);
}

}  // namespace quire::models
