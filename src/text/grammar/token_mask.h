#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "text/grammar/follower.h"
#include "text/grammar/token_trie.h"

namespace quire::text {

using TokenMask = std::vector<std::uint64_t>;  // a bit per token, set if it is allowed
inline constexpr std::size_t kMaskWordBits = 64;

inline void allow_token(TokenMask& mask, std::size_t token, bool allowed = true) {
  mask[token / kMaskWordBits] |= std::uint64_t{allowed} << token % kMaskWordBits;
}

// The tokens that may follow, with no regard to those that end a reply.
TokenMask find_mask(const Follower& follower, const ReplyPrefix& prefix, const TokenTrie& trie);

// Sets the scores of the tokens that the mask does not allow to -infinity.
void forbid_others(const TokenMask& mask, std::span<float> scores);

}  // namespace quire::text
