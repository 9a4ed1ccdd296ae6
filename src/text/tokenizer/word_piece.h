#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/token.h"
#include "text/tokenizer/prefix_trie.h"

namespace quire::text {

struct TokenizerFile;

// BERT's encoding of one word: the longest token that fits, again and again. A word that cannot be covered in that way
// is one unknown token.
class WordPiece {
 public:
  WordPiece(const TokenizerFile& file, const Vocabulary& vocabulary);

  struct Scratch {};
  void encode(std::string_view word, Scratch& scratch, Tokens& out) const;

 private:
  bool cover(std::string_view word, Tokens& out) const;

  PrefixTrie trie_;
  std::optional<PrefixTrie::Node> continuations_;  // below it are the tokens that start with ##
  Token unknown_;
  std::size_t max_characters_;
};

}  // namespace quire::text
