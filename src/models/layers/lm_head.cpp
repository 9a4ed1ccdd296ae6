#include "models/layers/lm_head.h"

#include <algorithm>
#include <cmath>

#include "accel/vector_math.h"

namespace quire::models {
namespace {

// The centring identity holds for any vector, so the mean of a sample is enough.
std::vector<float> mean_of_some_rows(const accel::Matrix& matrix) {
  constexpr int kMostSamples = 1024;
  const int samples = std::min(matrix.rows, kMostSamples);
  std::vector<float> mean(matrix.columns);
  std::vector<float> row(matrix.columns);
  for (int sample = 0; sample < samples; ++sample) {
    matrix.read(sample * (matrix.rows / samples), 1, row.data());
    for (int at = 0; at < matrix.columns; ++at) mean[at] += row[at] / static_cast<float>(samples);
  }
  return mean;
}

}  // namespace

LmHead::LmHead(const accel::Allocator& allocator, LinearPacker& packer, accel::Matrix weight, std::optional<float> cap,
               std::vector<float> mean_state)
    : math_(allocator.math()),
      precision_(allocator.precision()),
      weight_(std::move(weight)),
      cap_(cap),
      mean_state_(weight_.grid ? std::vector<float>() : std::move(mean_state)),
      mean_row_(mean_state_.empty() ? std::vector<float>(weight_.columns) : mean_of_some_rows(weight_)),
      offsets_(weight_.rows) {
  mean_state_.resize(weight_.columns);
  // The backend reads each row as it packs it, which is the one pass over the matrix that the offsets need too.
  std::vector<float> lengths(weight_.rows);
  const auto read_centred = [&](int first, int count, float* rows) {
    weight_.read(first, count, rows);
    for (int index = 0; index < count; ++index) {
      const std::span<float> row(rows + static_cast<std::ptrdiff_t>(index) * weight_.columns, weight_.columns);
      math_.subtract(row, mean_row_.data());
      offsets_[first + index] = math_.dot(row, mean_state_.data());
      lengths[first + index] = std::sqrt(math_.dot(row, row.data()));
    }
  };
  const auto read_and_measure_grid = [&](int first, int count, accel::GridBlock* blocks) {
    weight_.read_grid(first, count, blocks);
    std::vector<float> rows(static_cast<std::size_t>(count) * weight_.columns);
    read_centred(first, count, rows.data());
  };
  accel::Matrix centred = weight_;
  centred.read = read_centred;
  centred.read_grid = read_and_measure_grid;
  linear_ = packer.append({.parts = {{.weight = centred}}});
  longest_row_ = std::ranges::max(lengths);
}

void LmHead::transfer(PackedCache& cache) {
  for (std::vector<float>* values : {&mean_state_, &mean_row_, &offsets_}) cache.transfer(*values);
  cache.transfer(std::as_writable_bytes(std::span(&longest_row_, 1)));
}

void LmHead::centre(std::span<const float> state, float* centred) const {
  std::ranges::copy(state, centred);
  math_.subtract({centred, state.size()}, mean_state_.data());
}

std::span<float> LmHead::add_exact_terms(float* logits, std::span<const float> state) const {
  const std::span<float> scores(logits, weight_.rows);
  math().add(scores, offsets_.data(), math().dot(state, mean_row_.data()));
  if (cap_) math().soft_cap(scores, *cap_);
  return scores;
}

float LmHead::exact_score(Token token, std::span<const float> state) const {
  thread_local std::vector<float> row;
  row.resize(weight_.columns);
  weight_.read(token, 1, row.data());
  return capped(math().dot(state, row.data()));
}

float LmHead::capped(float product) const {
  if (cap_) math().soft_cap({&product, 1}, *cap_);
  return product;
}

float LmHead::error_factor() const {
  // Rounding a row and a state to int8 leaves an error of about 1.3% of |row| |state| / sqrt(width), which is the size
  // of the product of two unrelated vectors. This allows ten deviations of the difference of two such errors.
  constexpr float kInt8ErrorFactor = 0.18F;
  constexpr float kInt4ErrorFactor = 1;  // the same, for an error of 7%
  const bool is_int4 = precision_ == execution::Precision::int4 && !weight_.quantized;
  return (is_int4 ? kInt4ErrorFactor : kInt8ErrorFactor) * longest_row_;
}

float LmHead::error_bound(std::span<const float> state) const {
  float squares = 0;
  for (std::size_t at = 0; at < state.size(); ++at) {
    const float centred = state[at] - mean_state_[at];
    squares += centred * centred;
  }
  return error_factor() * std::sqrt(squares / static_cast<float>(state.size()));
}

accel::HeadSpec LmHead::describe(const accel::Linear* packed, int state_rows, int scan_rows) const {
  // The same for fp16's error of 0.02%. The host gains nothing by so close a bound, but a device saves a submission.
  constexpr float kHalfErrorFactor = 0.003F;
  return {.linear = packed,
          .exact = weight_,
          .mean_state = mean_state_,
          .mean_row = mean_row_,
          .offsets = offsets_,
          .cap = cap_,
          .error_factor = is_integer(precision_) ? error_factor() : kHalfErrorFactor * longest_row_,
          .state_rows = state_rows,
          .scan_rows = scan_rows};
}

}  // namespace quire::models
