#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/prefix_trie.h"

namespace quire::text {

struct TokenizerFile;

// SentencePiece's encoding of one word: the tokens whose scores have the highest sum, by the Viterbi algorithm.
class Unigram {
 public:
  // `vocabulary` must outlive it.
  Unigram(const TokenizerFile& file, const Vocabulary& vocabulary);

  // Reused from word to word. Both hold the best path that ends at each byte of the word.
  struct Scratch {
    Tokens last_tokens;
    // A ring, since no token reaches further than this.
    std::array<double, 2 * PrefixTrie::kMaxTokenBytes> sums;
  };
  void encode(std::string_view word, Scratch& scratch, Tokens& out) const;

 private:
  void find_best_paths(std::string_view word, Scratch& scratch) const;
  void add_unknown_reversed(std::string_view run, Tokens& out) const;

  const Vocabulary* vocabulary_;
  PrefixTrie trie_;
  std::vector<double> scores_;  // by id
  double unknown_score_;
  std::optional<Token> unknown_;
  std::array<Token, 256> byte_tokens_{};  // -1 where a byte has no token
};

}  // namespace quire::text
