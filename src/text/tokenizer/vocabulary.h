#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/token.h"
#include "text/tokenizer/string_table.h"

namespace quire::text {

struct TokenizerFile;

// The size of a hash table with linear probing: a power of two that leaves at least a third empty.
std::size_t hash_slots_for(std::size_t entries);

// The token that stands for a byte in a byte fallback, such as <0x0A>.
std::string byte_token_spelling(unsigned char byte);

// A model's own tokens, without the added ones.
class Vocabulary {
 public:
  explicit Vocabulary(const TokenizerFile& file);

  // Of several entries with one spelling, the last.
  std::optional<Token> find(std::string_view spelling) const;
  // By id. Empty where an id has no entry.
  const StringTable& spellings() const { return spellings_; }

 private:
  std::size_t slot_of(std::string_view spelling) const;

  StringTable spellings_;
  Tokens by_spelling_;  // a hash table with linear probing; -1 is an empty slot
};

}  // namespace quire::text
