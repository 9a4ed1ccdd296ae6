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
  if (precision == execution::Precision::int8) return 1e14F;
  return std::numeric_limits<float>::infinity();
}

}  // namespace

StoredTensor::StoredTensor(std::shared_ptr<const WeightFile> file, std::string name, execution::TensorInfo info,
                           const accel::VectorMath& math)
    : file_(std::move(file)),
      name_(std::move(name)),
      info_(std::move(info)),
      math_(math),
      value_bytes_(info_.dtype == "F32" ? sizeof(float) : sizeof(std::uint16_t)) {}

void StoredTensor::guard_rows() {
  row_values_ = info_.shape.back();
  checksums_ = std::vector<std::atomic<std::uint32_t>>(info_.shape.front());
}

std::size_t StoredTensor::values_per_piece() const { return std::max(kPieceValues / row_values_, 1UL) * row_values_; }

void StoredTensor::read(Bytes first, std::span<float> out, execution::Precision precision) const {
  thread_local std::vector<std::uint16_t> narrow;
  const bool widens = value_bytes_ != sizeof(float);
  while (!out.empty()) {
    const std::span<float> piece = out.first(std::min(values_per_piece(), out.size()));
    if (widens && narrow.size() < piece.size()) narrow.resize(piece.size());
    const std::span<std::byte> stored =
        widens ? std::as_writable_bytes(std::span(narrow).first(piece.size())) : std::as_writable_bytes(piece);
    read_stored(first * value_bytes_, stored);
    if (info_.dtype == "F16") {
      math_.widen_halves(narrow.data(), piece);
    } else if (widens) {
      math_.widen_bfloats(narrow.data(), piece);
    }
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

void StoredTensor::read_stored(Bytes offset, std::span<std::byte> out) const {
  try {
    file_->file().read_at(info_.offset + offset, out.data(), out.size());
  } catch (const Error& error) {
    file_->give_up(error.what());
  }
}

// True if every row had been read before.
bool StoredTensor::compare_checksums(Bytes first_row, std::span<const std::byte> rows) const {
  const std::size_t row_bytes = row_values_ * value_bytes_;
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
