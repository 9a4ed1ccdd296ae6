#pragma once

#include <memory>
#include <span>
#include <vector>

#include "accel/backend.h"
#include "base/token.h"

namespace quire::models {

// The output head: a scan of the whole vocabulary at the backend's precision, and single rows in fp32.
//
// Rows share a large common part, and so do hidden states, which int8 would spend its range on. With both taken out,
// w.h = (w - row).(h - state) + (w - row).state + row.h, and only the first term is rounded.
class LmHead {
 public:
  static constexpr int kMaxRows = 16;  // in one scan

  // Allocates what a vocabulary would, and reads nothing. Returns the bytes that it would also keep on the host.
  static Bytes measure(accel::Allocator& allocator, const accel::Matrix& head);

  // `usual_state` is the mean of some hidden states, or empty to leave the head as it is.
  LmHead(accel::Backend& backend, accel::Matrix head, std::vector<float> usual_state);

  int size() const { return head_.rows; }
  bool scan_is_exact() const { return backend_.precision() == execution::Precision::fp32; }
  const accel::VectorMath& math() const { return backend_.math(); }

  // Scans `states`, [rows][width]. Each row of the result must then go through complete(), on any thread.
  accel::HostRows scan(std::span<const float> states);
  std::span<float> complete(float* scanned, std::span<const float> state) const;

  // From the checkpoint's own row.
  float exact_score(Token token, std::span<const float> state) const;
  // Two scanned scores that are further apart than this are in the right order.
  float error_bound(std::span<const float> state) const;

 private:
  void read_centred(int first, int count, float* rows);

  accel::Backend& backend_;
  accel::Matrix head_;
  std::vector<float> usual_state_;
  std::vector<float> usual_row_;
  std::vector<float> offsets_;  // [vocabulary]: (w - row).state
  std::vector<float> lengths_;  // [vocabulary] of w - row, while packing
  float longest_row_ = 0;
  std::unique_ptr<accel::Linear> linear_;
  std::unique_ptr<accel::Buffer> states_;
  std::unique_ptr<accel::Buffer> scores_;
};

}  // namespace quire::models
