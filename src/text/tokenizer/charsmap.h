#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

// The Precompiled normalizer: SentencePiece's rules for replacing characters, stored as a double-array trie.
class Charsmap {
 public:
  explicit Charsmap(std::string_view base64);

  // `text` must be valid UTF-8, and so is the result.
  std::string operator()(std::string_view text) const;

 private:
  std::uint32_t unit_at(std::size_t place) const;
  std::optional<std::string_view> replacement_of(std::string_view text) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;  // each ends with a zero byte
};

}  // namespace quire::text
