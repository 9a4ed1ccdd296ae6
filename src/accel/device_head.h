#pragma once

#include <optional>
#include <span>
#include <vector>

#include "accel/backend.h"
#include "accel/shortlist.h"

namespace quire::accel {

// A logit is cap(linear(state - mean_state) + offset + state . mean_row). All that this points to outlives the head.
struct HeadSpec {
  const Linear* linear;
  Matrix exact;                       // [vocabulary][width]: the rows before they were centred and rounded
  std::span<const float> mean_state;  // [width]
  std::span<const float> mean_row;    // [width]
  std::span<const float> offsets;     // [vocabulary]
  std::optional<float> cap;
  float error_factor;  // times a centred state's root mean square: how far apart two logits are surely in order
  int state_rows;      // of the buffer that holds the final states
  int scan_rows;       // the most that one scan takes
};

// An output head on a backend that keeps whole steps. Only shortlists() and exact_products() wait for the device.
class DeviceHead {
 public:
  // A token, and a row of the final states, counted from the first that the call is given.
  struct Pair {
    int row;
    Token token;
  };

  virtual ~DeviceHead() = default;

  // For a model whose table of embeddings is its head.
  virtual void embed(std::span<const Token> tokens, Rows output) = 0;

  // Each row has a request, or null. Those without are left in `logits` as linear() leaves them, and the others are
  // used up.
  virtual void scan(Rows states, std::span<const ShortlistRequest* const> requests, Rows logits) = 0;
  // Of a row of the states' buffer that was scanned with a request.
  virtual Shortlists shortlists(int row) = 0;
  // Each token's exact row times its state.
  virtual std::vector<float> exact_products(Rows states, std::span<const Pair> pairs) = 0;
};

}  // namespace quire::accel
