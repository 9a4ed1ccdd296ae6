#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace quire::text {

struct AddedToken {
  Token id = 0;
  std::string spelling;
  bool special = false;
  bool normalized = false;   // looked for after the normalizer has run
  bool single_word = false;  // not matched inside a word
  bool lstrip = false;       // takes the white space before it along
  bool rstrip = false;
};

// Finds added tokens in a text: the leftmost, and there the longest.
class AddedTokenFinder {
 public:
  void add(AddedToken token);

  // Reports the tokens, and the stretches between them, in order. `offset` is where a stretch starts in `text`.
  void split(std::string_view text, bool parse_special, Tokens& out,
             const std::function<void(std::string_view stretch, std::size_t offset)>& between) const;

  bool starts_with_special(std::string_view text) const { return longest(text, /*only_special=*/true) != nullptr; }

 private:
  const AddedToken* longest(std::string_view text, bool only_special) const;

  std::vector<AddedToken> tokens_;
  std::bitset<256> first_bytes_;
  // A trie, with node 0 as its root.
  std::unordered_map<std::uint64_t, std::uint32_t> edges_;  // node << 8 | byte
  std::vector<std::int32_t> ending_at_{-1};                 // per node, an index into tokens_
};

}  // namespace quire::text
