#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "accel/shortlist.h"
#include "base/token.h"
#include "batch/work.h"

namespace quire::accel {
class VectorMath;
}

namespace quire::models {
class LmHead;
}

namespace quire::sampling {

using accel::TokenAdjustment;
using accel::TokenRange;

// All that a policy will ask of a position's scores, when that is so little that a device need not send the rest. The
// policy then changes scores only as it declares here, or by masking all tokens on one side of the split.
struct ScoreNeeds {
  enum class Exactness {
    none,    // rounded logits will do
    winner,  // the best token must be the right one
    values,  // the best kLongestShortlist tokens must have their refined scores
  };

  Exactness exactness = Exactness::winner;
  std::vector<TokenRange> masked;
  std::optional<Token> split;                // the best token before it is weighed against all the others together
  Tokens named;                              // whose refined scores are wanted, however unlikely they are
  std::vector<TokenAdjustment> adjustments;  // as in accel::ShortlistRequest, like the next
  float steepness = 1;
};

// The logits of the token after one position. Below fp32 they are coarse until refined. A policy changes them in place:
// first masks (-infinity), then bias and penalties, then refine_best, and only then does it choose or normalise.
class Scores {
 public:
  static constexpr int kRefined = 64;

  Scores(std::span<float> values, std::span<const float> hidden, const models::LmHead& lm_head)
      : values_(values), hidden_(hidden), lm_head_(lm_head) {}

  // What shortlists leave out: the log of the sum of exp(value) over those tokens before `split`, and over the others.
  struct Unlisted {
    Token split;
    float before;
    float after;
  };
  // From shortlists, which are as refined as they need be. The tokens that they leave out are -infinity in `values`.
  Scores(std::span<float> values, Unlisted unlisted, const models::LmHead& lm_head)
      : values_(values), lm_head_(lm_head), unlisted_(unlisted) {}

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
  std::optional<Unlisted> unlisted_;
  Adjustment adjustment_;
  float steepness_ = 1;
  std::vector<bool> refined_;  // by token, once any is
};

// The policy of a group that generates tokens. Different groups observe at once, on the compute threads.
class ScoringPolicy : public batch::Policy {
 public:
  // May be asked of each wanted position before any is observed. `guesses` are those that it will have accepted, if
  // it is shown that position. Empty: it needs every score.
  virtual std::optional<ScoreNeeds> needs(int /*sequence*/, int /*position*/,
                                          std::span<const Token> /*guesses*/) const {
    return std::nullopt;
  }
  // Called for each wanted position, in order, before decide(). A position is never shown twice for one decision.
  virtual void observe(int sequence, int position, Scores& scores) = 0;
  // Called before observe() for a position that holds a guess. It is shown only if this finds the guess right.
  virtual bool accept_guess(Token /*guess*/) { return false; }
};

}  // namespace quire::sampling
