#include "models/layers/lm_head.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "accel/vector_math.h"

namespace quire::models {
namespace {

// Any row would keep the scores right, so the mean of a sample is enough.
std::vector<float> mean_of_some_rows(const accel::Matrix& matrix) {
  const int samples = std::min(matrix.rows, 1024);
  std::vector<float> mean(matrix.columns);
  std::vector<float> row(matrix.columns);
  for (int sample = 0; sample < samples; ++sample) {
    matrix.read(sample * (matrix.rows / samples), 1, row.data());
    for (int at = 0; at < matrix.columns; ++at) mean[at] += row[at] / static_cast<float>(samples);
  }
  return mean;
}

}  // namespace

Bytes LmHead::measure(accel::Allocator& allocator, const accel::Matrix& head) {
  allocator.pack({.parts = {{head}}});
  allocator.allocate(kMaxRows, head.columns);
  allocator.allocate(kMaxRows, head.rows);
  return sizeof(float) * head.rows;
}

LmHead::LmHead(accel::Backend& backend, accel::Matrix head, std::vector<float> usual_state)
    : backend_(backend),
      head_(std::move(head)),
      usual_state_(std::move(usual_state)),
      usual_row_(usual_state_.empty() ? std::vector<float>(head_.columns) : mean_of_some_rows(head_)),
      offsets_(head_.rows),
      lengths_(head_.rows),
      states_(backend.allocate(kMaxRows, head_.columns)),
      scores_(backend.allocate(kMaxRows, head_.rows)) {
  usual_state_.resize(head_.columns);
  const accel::Matrix centred{head_.rows, head_.columns, std::bind_front(&LmHead::read_centred, this)};
  linear_ = backend.pack({.parts = {{centred}}});
  longest_row_ = std::ranges::max(std::exchange(lengths_, {}));
}

void LmHead::read_centred(int first, int count, float* rows) {
  head_.read(first, count, rows);
  for (int token = first; token < first + count; ++token, rows += head_.columns) {
    const std::span<float> row(rows, head_.columns);
    math().subtract(row, usual_row_.data());
    offsets_[token] = math().dot(row, usual_state_.data());
    lengths_[token] = std::sqrt(math().dot(row, rows));
  }
}

accel::HostRows LmHead::scan(std::span<const float> states) {
  const std::size_t width = head_.columns;
  const int rows = static_cast<int>(states.size() / width);
  const accel::HostRows input = backend_.overwrite({states_.get(), 0, rows});
  for (int row = 0; row < rows; ++row) {
    std::ranges::copy(states.subspan(row * width, width), input[row]);
    math().subtract({input[row], width}, usual_state_.data());
  }
  backend_.linear(*linear_, {states_.get(), 0, rows}, {scores_.get(), 0, rows});
  return backend_.read({scores_.get(), 0, rows});
}

std::span<float> LmHead::complete(float* scanned, std::span<const float> state) const {
  const std::span<float> scores(scanned, head_.rows);
  math().add(scores, offsets_.data(), math().dot(state, usual_row_.data()));
  return scores;
}

float LmHead::exact_score(Token token, std::span<const float> state) const {
  thread_local std::vector<float> row;
  row.resize(head_.columns);
  head_.read(token, 1, row.data());
  return math().dot(state, row.data());
}

float LmHead::error_bound(std::span<const float> state) const {
  // Rounding a row and a state leaves an error of about 1.3% of |row| |state| / sqrt(width), which is the size of the
  // product of two unrelated vectors. This allows ten deviations of the difference of two such errors.
  constexpr float kShare = 0.18F;
  float squares = 0;
  for (std::size_t at = 0; at < state.size(); ++at)
    squares += (state[at] - usual_state_[at]) * (state[at] - usual_state_[at]);
  return kShare * longest_row_ * std::sqrt(squares / static_cast<float>(state.size()));
}

}  // namespace quire::models
