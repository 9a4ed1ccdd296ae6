#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace quire::text {

class Vocabulary;

// Finds the tokens that a text starts with. It takes 9 bytes a node.
class PrefixTrie {
 public:
  using Node = std::uint32_t;
  static constexpr Node kRoot = 0;
  // This bounds the work at each position of a text.
  static constexpr std::size_t kMaxTokenBytes = 1024;

  explicit PrefixTrie(const Vocabulary& vocabulary);

  // Empty when no token starts with `prefix`.
  std::optional<Node> node_of(std::string_view prefix) const;

  // Calls found(token, bytes of `text` that it covers) for each token that continues `node`, the shortest first.
  template <typename Found>
  void for_each_match(Node node, std::string_view text, const Found& found) const {
    for (std::size_t size = 1; size <= text.size(); ++size) {
      node = child_of(node, text[size - 1]);
      if (node == kRoot) return;
      if (nodes_[node].token >= 0) found(nodes_[node].token, size);
    }
  }

 private:
  struct Entry {
    Node first_child;  // the children end where those of the next node start
    Token token;       // -1 if none ends here
  };

  // The root, which is nobody's child, if there is no such child.
  Node child_of(Node node, char byte) const {
    const Node first = nodes_[node].first_child;
    const std::size_t place = std::string_view(labels_.data() + first, nodes_[node + 1].first_child - first).find(byte);
    return place == std::string_view::npos ? kRoot : first + static_cast<Node>(place);
  }

  std::vector<Entry> nodes_;  // in breadth-first order, and one more to end the last node's children
  std::string labels_;        // per node, the byte that leads to it
};

}  // namespace quire::text
