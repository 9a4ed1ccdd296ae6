#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/reserver.h"
#include "base/token.h"

namespace quire::server {

// The vocabulary of OpenAI's embedding models, whose ids LangChain sends in place of text. quire does not ship it. But
// a client on the same machine has just used tiktoken to make those ids, which leaves the file in tiktoken's cache.
class Cl100k {
 public:
  static constexpr Token kSize = 100'256;  // without the special tokens

  // Empty unless that cache holds the published file, byte for byte.
  static std::optional<Cl100k> from_tiktoken_cache(const Reserver& reserve);

  // Its bytes, which may be part of a character.
  std::string bytes_of(Token token) const;

 private:
  explicit Cl100k(std::string file);

  std::string file_;                      // a line for each token, in order: its bytes in base64, a space and its id
  std::vector<std::size_t> line_starts_;  // [token]
};

}  // namespace quire::server
