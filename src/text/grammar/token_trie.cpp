#include "text/grammar/token_trie.h"

#include <algorithm>

#include "text/utf8.h"

namespace quire::text {

TokenTrie::TokenTrie(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)), plain_lengths_(tokenizer_.size()) {
  const auto may_end_string = [](unsigned char byte) {
    return byte < ' ' || byte == '"' || byte == '\\' || byte == '\'' || byte == '<';
  };
  Tokens plain;
  Tokens others;
  for (Token token = 0; token < tokenizer_.size(); ++token) {
    const std::string_view bytes = tokenizer_.bytes_of(token);
    if (bytes.empty() || bytes.size() > kLongestToken || tokenizer_.is_special(token)) continue;
    const bool is_plain = is_valid_utf8(bytes) && std::ranges::none_of(bytes, may_end_string);
    (is_plain ? plain : others).push_back(token);
    if (is_plain) plain_lengths_[token] = static_cast<std::uint8_t>(count_characters(bytes));
  }
  plain_ = arrange(std::move(plain));
  others_ = arrange(std::move(others));
}

std::vector<TokenTrie::Node> TokenTrie::arrange(Tokens tokens) const {
  std::ranges::sort(tokens, {}, [this](Token token) { return tokenizer_.bytes_of(token); });
  std::vector<Node> nodes;
  std::vector<std::size_t> path;
  const auto leave = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].end = static_cast<std::uint32_t>(nodes.size());
  };
  std::string_view previous;
  for (const Token token : tokens) {
    const std::string_view bytes = tokenizer_.bytes_of(token);
    const std::size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    leave(std::min(shared, bytes.size() - 1));  // tokens with the same bytes each get a node
    while (path.size() < bytes.size()) {
      nodes.push_back({-1, 0, static_cast<std::uint8_t>(path.size()), bytes[path.size()]});
      path.push_back(nodes.size() - 1);
    }
    nodes.back().token = token;
    previous = bytes;
  }
  leave(0);
  nodes.shrink_to_fit();
  return nodes;
}

}  // namespace quire::text
