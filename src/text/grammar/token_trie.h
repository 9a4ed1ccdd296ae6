#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace quire::text {

// A vocabulary arranged by prefix, so that a grammar rules out all tokens that start wrongly at once. It leaves out
// special tokens. One serves all the grammars of a model.
class TokenTrie {
 public:
  static constexpr std::size_t kLongestToken = 255;  // bytes; longer ones are left out

  explicit TokenTrie(Tokenizer tokenizer);

  // Nodes are in depth-first order.
  struct Node {
    Token token;        // the one that ends here, or -1
    std::uint32_t end;  // the index after its descendants
    std::uint8_t depth;
    char byte;
  };

  // Most tokens are plain: whole characters that a string takes as they are, in JSON and in every Notation. Inside a
  // string only their length matters, which saves walking them.
  const std::vector<Node>& plain() const { return plain_; }
  const std::vector<Node>& others() const { return others_; }
  // By token, in characters. 0 for a token that is not plain.
  const std::vector<std::uint8_t>& plain_lengths() const { return plain_lengths_; }

  const Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  std::vector<Node> arrange(Tokens tokens) const;

  Tokenizer tokenizer_;
  std::vector<Node> plain_;
  std::vector<Node> others_;
  std::vector<std::uint8_t> plain_lengths_;
};

}  // namespace quire::text
