#include "text/tokenizer/prefix_trie.h"

#include <algorithm>
#include <queue>

#include "base/error.h"
#include "text/tokenizer/vocabulary.h"

namespace quire::text {
namespace {

// One id for each spelling.
Tokens ids_in_spelling_order(const Vocabulary& vocabulary) {
  const StringTable& spellings = vocabulary.spellings();
  Tokens ids;
  for (Token id = 0; id < std::ssize(spellings); ++id) {
    if (spellings[id].size() > PrefixTrie::kMaxTokenBytes) {
      reject("the token {} is longer than {} bytes", id, PrefixTrie::kMaxTokenBytes);
    }
    if (vocabulary.find(spellings[id]) == id) ids.push_back(id);
  }
  std::ranges::sort(ids, {}, [&](Token id) { return spellings[id]; });
  return ids;
}

// Each spelling adds a node for every byte past those that it shares with the one before it.
std::size_t count_trie_nodes(const StringTable& spellings, const Tokens& sorted) {
  std::size_t count = 1;
  std::string_view previous;
  for (const Token id : sorted) {
    const std::string_view spelling = spellings[id];
    count += spelling.end() - std::ranges::mismatch(spelling, previous).in1;
    previous = spelling;
  }
  return count;
}

}  // namespace

PrefixTrie::PrefixTrie(const Vocabulary& vocabulary) {
  const StringTable& spellings = vocabulary.spellings();
  const Tokens sorted = ids_in_spelling_order(vocabulary);
  const std::size_t count = count_trie_nodes(spellings, sorted);
  nodes_.reserve(count + 1);
  labels_.reserve(count);

  // The tokens sorted[begin..end) share their first `depth` bytes.
  struct Subtree {
    std::uint32_t begin;
    std::uint32_t end;
    std::uint32_t depth;
  };
  std::queue<Subtree> waiting;
  waiting.push({0, static_cast<std::uint32_t>(sorted.size()), 0});
  labels_.push_back('\0');
  for (; !waiting.empty(); waiting.pop()) {
    auto [begin, end, depth] = waiting.front();
    const bool ends_here = begin < end && spellings[sorted[begin]].size() == depth;
    nodes_.push_back({static_cast<Node>(labels_.size()), ends_here ? sorted[begin] : -1});
    if (ends_here) ++begin;
    while (begin < end) {
      const char label = spellings[sorted[begin]][depth];
      std::uint32_t next = begin + 1;
      while (next < end && spellings[sorted[next]][depth] == label) ++next;
      labels_.push_back(label);
      waiting.push({begin, next, depth + 1});
      begin = next;
    }
  }
  nodes_.push_back({static_cast<Node>(labels_.size()), -1});
}

std::optional<PrefixTrie::Node> PrefixTrie::node_of(std::string_view prefix) const {
  Node node = kRoot;
  for (const char byte : prefix) {
    node = child_of(node, byte);
    if (node == kRoot) return std::nullopt;
  }
  return node;
}

}  // namespace quire::text
