#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/token.h"

// What a device sends back in place of a row of logits.
namespace quire::accel {

inline constexpr int kLongestShortlist = 32;

// Tokens [first, end).
struct TokenRange {
  Token first;
  Token end;
};

// A logit gets the bias. It is then divided by the repetition penalty, or multiplied if it is negative, and loses the
// count's penalty.
struct TokenAdjustment {
  Token token;
  float bias = 0;
  float repetition = 1;
  float penalty = 0;
};

// More would be nearly as much to send as the row of logits that they spare.
inline constexpr int kMostAdjustments = 7000;

struct ShortlistRequest {
  int length = 1;                  // at least this many of the best are listed, and all that could be the very best
  std::vector<TokenRange> masked;  // count as impossible
  std::optional<Token> split;      // the tokens from this one on have a list of their own
  std::vector<TokenAdjustment> adjustments;  // at most one for a token
  float steepness = 1;                       // the most by which they multiply a difference
};

struct ListedToken {
  Token token;
  float logit;
};

struct Shortlist {
  std::vector<ListedToken> best;  // the best first
  int contenders;                 // how many of those are too close to the first for rounded logits to tell
  float rest;                     // the log of the sum of exp(logit) over the tokens that are not listed
};

struct Shortlists {
  std::array<Shortlist, 2> zones;  // the tokens before the split, and the others
  float error_bound;               // two rounded logits that are further apart are in the right order
};

}  // namespace quire::accel
