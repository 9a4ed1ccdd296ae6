#pragma once

#include <memory>
#include <optional>

#include "audio/samples.h"
#include "audio/warnings.h"

namespace quire::audio {

// Mono audio at 16 kHz, read once from start to end.
class Source {
 public:
  virtual ~Source() = default;

  // Appends `count` samples to `out`, or all that remain when they are fewer.
  void read(std::size_t count, Samples& out);
  // Both are as in AudioDecoder.
  virtual std::optional<double> claimed_seconds() const = 0;
  virtual const Warnings& warnings() const = 0;

 private:
  // Any number of samples, and none only at the end.
  virtual Samples next_block() = 0;

  Samples block_;
  std::size_t taken_ = 0;  // of block_
};

std::unique_ptr<Source> memory_source(Samples samples, Warnings warnings = {});

}  // namespace quire::audio
