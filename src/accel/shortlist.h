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

struct ShortlistRequest {
  int length = 1;                  // at least this many of the best are listed, and all that could be the very best
  std::vector<TokenRange> masked;  // count as impossible
  std::optional<Token> split;      // the tokens from this one on have a list of their own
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

// Of the tokens before the split, and of the others.
using Shortlists = std::array<Shortlist, 2>;

}  // namespace quire::accel
