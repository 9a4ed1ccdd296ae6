#pragma once

#include "accel/board/device/mirrored_buffer.h"
#include "accel/board/linear/resident_linear.h"
#include "accel/board/step/resident_constants.h"
#include "accel/device_head.h"

namespace quire::accel::board {

class ResidentHead : public DeviceHead {
 public:
  ResidentHead(const HeadSpec& spec, Queue& queue, Tables& tables, ThreadPool& threads);

  void embed(std::span<const Token> tokens, Rows output) override;
  void scan(Rows states, std::span<const ShortlistRequest* const> requests, Rows logits) override;
  Shortlists shortlists(int row) override;
  std::vector<float> exact_products(Rows states, std::span<const Pair> pairs) override;

 private:
  int vocabulary() const { return spec_.exact.rows; }
  int width() const { return spec_.exact.columns; }
  Words table_of(std::span<const ShortlistRequest* const> requests) const;
  void record_shortlists(std::span<const ShortlistRequest* const> requests, Rows logits, const Range& lists);

  HeadSpec spec_;
  const ResidentLinear& linear_;
  Queue& queue_;
  Tables& tables_;
  ThreadPool& threads_;
  ResidentConstants constants_;
  MirroredBuffer centred_;  // [scan_rows][width]
  MirroredBuffer lists_;    // [state_rows][kListColumns]
};

}  // namespace quire::accel::board
