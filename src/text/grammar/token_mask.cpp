#include "text/grammar/token_mask.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>
#include <memory>

#include "text/utf8.h"

namespace quire::text {
namespace {

constexpr float kForbidden = -std::numeric_limits<float>::infinity();

// Finds the tokens that may follow. Thousands of prefixes lead to a few states, so each step is worked out only once.
class TrieWalk {
 public:
  TrieWalk(const Follower& follower, const ReplyPrefix& start) : follower_(follower) { state_of(start); }

  // From the node `first`, which has depth 0, to the one before `end`.
  void mark(const std::vector<TokenTrie::Node>& nodes, std::size_t first, std::size_t end, TokenMask& mask) {
    std::array<std::int32_t, TokenTrie::kLongestToken + 1> states{};  // by depth
    for (std::size_t at = first; at < end;) {
      const TokenTrie::Node& node = nodes[at];
      const std::int32_t state = next(states[node.depth], node);
      if (state == kDead) {
        at = node.end;
        continue;
      }
      states[node.depth + 1] = state;
      if (node.token >= 0) allow_token(mask, node.token, states_[state]->can_rest);
      ++at;
    }
  }

 private:
  static constexpr std::int32_t kDead = -1;
  static constexpr std::int32_t kUnknown = -2;
  // In bytes read or made. A mask is found within an engine step, so past this only first bytes are worked out: the
  // reply is then spelled with shorter tokens, and every text remains possible.
  static constexpr std::size_t kMaxWork = std::size_t{8} << 20;

  struct State {
    const ReplyPrefix* prefix;
    bool can_rest;
    std::array<std::int32_t, 256> next;
  };

  std::int32_t next(std::int32_t from, const TokenTrie::Node& node) {
    State& state = *states_[from];
    std::int32_t& known = state.next[static_cast<unsigned char>(node.byte)];
    if (known != kUnknown) return known;
    if (work_ > kMaxWork && node.depth > 0) return kDead;
    work_ += memory_of(*state.prefix);
    std::optional<ReplyPrefix> after = follower_.after(*state.prefix, node.byte);
    known = after ? state_of(std::move(*after)) : kDead;
    return known;
  }

  std::int32_t state_of(ReplyPrefix prefix) {
    const auto [entry, is_new] = ids_.try_emplace(std::move(prefix), states_.size());
    if (is_new) {
      states_.push_back(std::make_unique<State>(State{&entry->first, follower_.can_rest(entry->first)}));
      states_.back()->next.fill(kUnknown);
      work_ += sizeof(State);
    }
    return entry->second;
  }

  const Follower& follower_;
  std::map<ReplyPrefix, std::int32_t> ids_;
  std::vector<std::unique_ptr<State>> states_;
  std::size_t work_ = 0;
};

// In a notation, it may take a token's first character to show that a string has begun, or that it has not ended.
// From there on only the token's length matters. Any one character stands for all those beyond ASCII.
void mark_plain_in_notation(const Follower& follower, const ReplyPrefix& prefix, const TokenTrie& trie, TrieWalk& walk,
                            TokenMask& mask) {
  const std::vector<TokenTrie::Node>& nodes = trie.plain();
  for (std::size_t first = 0; first < nodes.size(); first = nodes[first].end) {
    const bool is_ascii = static_cast<unsigned char>(nodes[first].byte) < 0x80;
    ReplyPrefix next = prefix;
    const bool fits =
        follower.advance(next, is_ascii ? std::string_view(&nodes[first].byte, 1) : kReplacementCharacter);
    const std::optional<std::uint32_t> room = fits ? follower.room_for_free_text(next) : std::nullopt;
    if (!room) {
      walk.mark(nodes, first, nodes[first].end, mask);
      continue;
    }
    for (std::size_t at = first; at < nodes[first].end; ++at) {
      const Token token = nodes[at].token;
      if (token >= 0) allow_token(mask, token, trie.plain_lengths()[token] - 1U <= *room);
    }
  }
}

// The trie has no special tokens.
void mark_special(const Follower& follower, const ReplyPrefix& prefix, const Tokenizer& tokenizer, TokenMask& mask) {
  if (!prefix.reader->is_strict()) {
    for (Token token = 0; token < tokenizer.size(); ++token) allow_token(mask, token, tokenizer.is_special(token));
    return;
  }
  for (const std::string_view marker : prefix.reader->markers()) {
    if (std::ranges::count(follower.whole_markers, marker) == 0) continue;
    ReplyPrefix next = prefix;
    const std::optional<Token> token = tokenizer.find(marker);
    if (token && follower.advance(next, marker)) allow_token(mask, *token, follower.can_rest(next));
  }
}

}  // namespace

TokenMask find_mask(const Follower& follower, const ReplyPrefix& prefix, const TokenTrie& trie) {
  const std::vector<std::uint8_t>& lengths = trie.plain_lengths();
  TokenMask mask((lengths.size() + kMaskWordBits - 1) / kMaskWordBits);
  TrieWalk walk(follower, prefix);
  walk.mark(trie.others(), 0, trie.others().size(), mask);
  if (const std::optional<std::uint32_t> room = follower.room_for_free_text(prefix)) {
    for (std::size_t token = 0; token < lengths.size(); ++token) {
      allow_token(mask, token, lengths[token] > 0 && lengths[token] <= *room);
    }
  } else if (prefix.reader) {
    mark_plain_in_notation(follower, prefix, trie, walk, mask);
  } else {
    walk.mark(trie.plain(), 0, trie.plain().size(), mask);
  }
  if (prefix.reader) mark_special(follower, prefix, trie.tokenizer(), mask);
  return mask;
}

void forbid_others(const TokenMask& mask, std::span<float> scores) {
  for (std::size_t first = 0; first < scores.size(); first += kMaskWordBits) {
    const std::span<float> part = scores.subspan(first, std::min(kMaskWordBits, scores.size() - first));
    const std::uint64_t allowed = mask[first / kMaskWordBits];
    if (allowed == 0) {
      std::ranges::fill(part, kForbidden);
      continue;
    }
    for (std::uint64_t others = ~allowed; others != 0; others &= others - 1) {
      const auto at = static_cast<std::size_t>(std::countr_zero(others));
      if (at < part.size()) part[at] = kForbidden;
    }
  }
}

}  // namespace quire::text
