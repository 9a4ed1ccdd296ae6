#pragma once

namespace quire {

// A running estimate of how often a guess is right. It starts from a prior, and forgets old trials.
class HitRate {
 public:
  constexpr explicit HitRate(float prior) : prior_(prior) {}

  float chance() const { return (hits_ + kPriorTrials * prior_) / (trials_ + kPriorTrials); }

  void record(bool hit) {
    fade();
    hits_ += hit ? 1 : 0;
    trials_ += 1;
  }

  // Time has passed without a trial, so the estimate drifts back towards the prior.
  void fade() {
    hits_ *= kMemory;
    trials_ *= kMemory;
  }

 private:
  static constexpr float kPriorTrials = 4;
  static constexpr float kMemory = 0.98F;

  float prior_;
  float hits_ = 0;
  float trials_ = 0;
};

}  // namespace quire
