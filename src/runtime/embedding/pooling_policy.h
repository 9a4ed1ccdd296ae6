#pragma once

#include <span>

#include "batch/work.h"
#include "models/embedding/text_encoder.h"

namespace quire::runtime {

// The policy of one pack of an encoder, or of one input of a decoder.
class PoolingPolicy : public batch::Policy {
 public:
  // They stay as they are until the work has ended.
  virtual std::span<const models::EncoderInput> inputs() const = 0;
  virtual void observe(int input, std::span<const float> vector) = 0;

  batch::Decision decide() final { return {}; }
};

}  // namespace quire::runtime
