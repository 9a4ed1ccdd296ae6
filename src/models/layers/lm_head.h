#pragma once

#include <span>
#include <vector>

#include "accel/device_head.h"
#include "base/token.h"
#include "models/layers/linears.h"

namespace quire::models {

// The output head. It gives the whole vocabulary's logits at the backend's precision, and single tokens' in fp32.
//
// Rows share a large common part, and so do hidden states, which int8 would spend its range on. So both are centred:
// w.h = (w - mean row).(h - mean state) + (w - mean row).(mean state) + (mean row).h, and only the first term is
// rounded.
class LmHead {
 public:
  // Packs the centred rows at the end of the table. An empty `mean_state`, or a grid, leaves the head as it is.
  LmHead(const accel::Allocator& allocator, LinearPacker& packer, accel::Matrix weight, std::optional<float> cap,
         std::vector<float> mean_state);

  // What packing found out about the rows.
  void transfer(PackedCache& cache);

  int size() const { return weight_.rows; }
  LinearId linear() const { return linear_; }
  bool logits_are_exact() const { return precision_ == execution::Precision::fp32; }
  const accel::VectorMath& math() const { return math_; }
  // Beside the packed rows.
  Bytes host_bytes() const { return sizeof(float) * offsets_.size(); }

  // A row of logits is centre(), then linear(), then add_exact_terms(), which also applies any cap.
  void centre(std::span<const float> state, float* centred) const;
  std::span<float> add_exact_terms(float* logits, std::span<const float> state) const;

  // From the checkpoint's own row.
  float exact_score(Token token, std::span<const float> state) const;
  // Two rounded logits that are further apart than this are in the right order.
  float error_bound(std::span<const float> state) const;
  // The product of an exact row and a state, as a score.
  float capped(float product) const;

  // For a backend that does all of this itself. `packed` is the table's linear().
  accel::HeadSpec describe(const accel::Linear* packed, int state_rows, int scan_rows) const;

 private:
  float error_factor() const;

  const accel::VectorMath& math_;
  execution::Precision precision_;
  accel::Matrix weight_;  // [vocabulary][width]
  std::optional<float> cap_;
  std::vector<float> mean_state_;  // [width]
  std::vector<float> mean_row_;    // [width]
  std::vector<float> offsets_;     // [vocabulary]: (w - mean row).(mean state)
  float longest_row_ = 0;          // once centred
  LinearId linear_;
};

}  // namespace quire::models
