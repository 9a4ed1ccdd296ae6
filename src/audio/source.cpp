#include "audio/source.h"

#include <algorithm>
#include <span>
#include <utility>

namespace quire::audio {
namespace {

class MemorySource : public Source {
 public:
  MemorySource(Samples samples, Warnings warnings)
      : seconds_(seconds_of(samples.size())), samples_(std::move(samples)), warnings_(std::move(warnings)) {}

  std::optional<double> claimed_seconds() const override { return seconds_; }
  const Warnings& warnings() const override { return warnings_; }

 private:
  Samples next_block() override { return std::exchange(samples_, {}); }

  double seconds_;
  Samples samples_;
  Warnings warnings_;
};

}  // namespace

void Source::read(std::size_t count, Samples& out) {
  while (count > 0) {
    if (taken_ == block_.size()) {
      block_ = next_block();
      taken_ = 0;
    }
    const auto part = std::span(block_).subspan(taken_, std::min(count, block_.size() - taken_));
    if (part.empty()) return;
    out.insert(out.end(), part.begin(), part.end());
    taken_ += part.size();
    count -= part.size();
  }
}

std::unique_ptr<Source> memory_source(Samples samples, Warnings warnings) {
  return std::make_unique<MemorySource>(std::move(samples), std::move(warnings));
}

}  // namespace quire::audio
