#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/token.h"
#include "batch/work.h"

namespace quire::accel {
class VectorMath;
}

namespace quire::models {
class LmHead;
}

namespace quire::sampling {

// The logits of the token after one position. Below fp32 they are coarse until refined. A policy changes them in place:
// first masks (-infinity), then bias and penalties, then refine_best, and only then does it choose or normalise.
class Scores {
 public:
  static constexpr int kRefined = 64;

  Scores(std::span<float> values, std::span<const float> hidden, const models::LmHead& lm_head)
      : values_(values), hidden_(hidden), lm_head_(lm_head) {}

  std::span<float> values() const { return values_; }
  const accel::VectorMath& math() const;

  // What bias and penalties make of a token's score.
  using Adjustment = std::function<float(Token, float)>;
  // Declares the change that the caller has made to values(), so that a token that is refined later gets it too. Only
  // the few tokens that matter are then read from the checkpoint, however many were changed. `steepness` is the most
  // by which it multiplies a difference.
  void set_adjustment(Adjustment adjustment, float steepness);

  // Scores one token again in fp32, from the checkpoint's own row, and only once.
  void refine(Token token);
  // Refines the best kRefined unmasked tokens and returns them, best first.
  std::vector<Token> refine_best();
  // The same winner as refine_best, but quicker: it refines only those close enough to win.
  Token refine_winner();

  // The log of the sum of exp(value) over tokens [first, last).
  float log_sum(Token first, Token last) const;
  float log_sum() const { return log_sum(0, static_cast<Token>(values_.size())); }

 private:
  // The `most` best unmasked tokens that are within `reach` of the best, in no order.
  std::vector<Token> leaders(int most, float reach) const;
  bool better(Token left, Token right) const;

  std::span<float> values_;
  std::span<const float> hidden_;
  const models::LmHead& lm_head_;
  Adjustment adjustment_;
  float steepness_ = 1;
  std::vector<bool> refined_;  // by token, once any is
};

// The policy of a group that generates tokens. Different groups observe at once, on the compute threads.
class ScoringPolicy : public batch::Policy {
 public:
  // Called for each wanted position, in order, before decide(). A position is never shown twice for one decision.
  virtual void observe(int sequence, int position, Scores& scores) = 0;
  // Called before observe() for a position that holds a guess. It is shown only if this finds the guess right.
  virtual bool accept_guess(Token /*guess*/) { return false; }
};

}  // namespace quire::sampling
