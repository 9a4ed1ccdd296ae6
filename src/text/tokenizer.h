#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/token.h"

namespace quire::text {

// A model's tokenizer.json. Immutable, so threads may share it.
class Tokenizer {
 public:
  static Tokenizer load(const std::filesystem::path& folder);

  struct Options {
    bool add_special = true;    // the post-processor's tokens, such as the start token
    bool parse_special = true;  // false: a special token's spelling is ordinary text
  };
  Tokens encode(std::string_view text, Options options) const;
  Tokens encode(std::string_view text) const { return encode(text, Options{}); }

  // Always valid UTF-8.
  std::string decode(std::span<const Token> tokens, bool keep_special) const;

  // The raw bytes that a token adds to a text, which may be part of a character. Empty for an id with no entry.
  std::string_view bytes_of(Token token) const;
  bool is_special(Token token) const;
  std::optional<Token> find(std::string_view spelling) const;
  int size() const;

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace quire::text
