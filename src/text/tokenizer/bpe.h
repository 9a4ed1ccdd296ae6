#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace quire::text {

struct TokenizerFile;
class Vocabulary;

// Byte-pair encoding of one word, in time n log n.
class Bpe {
 public:
  // `byte_level`: a word starts as its bytes, and not as its characters. `vocabulary` must outlive it.
  Bpe(const TokenizerFile& file, const Vocabulary& vocabulary, bool byte_level);

  // Reused from word to word.
  struct Scratch {
    struct Symbol {
      Token token;  // -1 once merged into the one before
      std::int32_t previous;
      std::int32_t next;
    };
    std::vector<Symbol> symbols;
    std::vector<std::uint64_t> queue;  // a heap of rank << 32 | position
  };
  void encode(std::string_view word, Scratch& scratch, Tokens& out) const;

 private:
  struct Merge {
    Token left = -1;  // -1: an empty slot
    Token right = 0;
    Token merged = 0;
    std::uint32_t rank = 0;
  };

  void read_merges(const TokenizerFile& file);
  std::size_t merge_slot(Token left, Token right) const;
  void split(std::string_view word, std::vector<Scratch::Symbol>& symbols) const;
  void merge(Scratch& scratch) const;

  const Vocabulary* vocabulary_;
  std::vector<Merge> merges_;             // a hash table with linear probing
  std::array<Token, 256> byte_tokens_{};  // -1 where a byte has no token
  std::optional<Token> unknown_;
  bool byte_level_;
  bool fuse_unknown_;
  bool ignore_merges_;
};

}  // namespace quire::text
