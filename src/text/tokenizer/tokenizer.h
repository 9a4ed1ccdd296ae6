#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace quire::text {

struct TokenList;

// What an encoder reads: one text or a pair, with the post-processor's special tokens.
struct TokenizedInput {
  Tokens tokens;
  std::vector<std::int32_t> type_ids;  // one for each token
  std::size_t uncut_length = 0;        // more than tokens.size() if the input was cut
};

// A model's tokenizer. Immutable, so threads may share it.
class Tokenizer {
 public:
  // From tokenizer.json, or else from vocab.json and merges.txt, or else from vocab.txt.
  static Tokenizer load(const std::filesystem::path& folder);
  // The contents of tokenizer.json.
  static Tokenizer parse(std::string_view tokenizer_json);
  // `origin` names the file in errors.
  static Tokenizer of_list(const TokenList& list, std::string_view origin);

  struct Options {
    bool add_special = true;    // the post-processor's tokens, such as the start token
    bool parse_special = true;  // false: a special token's spelling is ordinary text
  };
  Tokens encode(std::string_view text, Options options) const;
  Tokens encode(std::string_view text) const { return encode(text, Options{}); }

  // Beyond `max_tokens` a text loses its end, and the post-processor's tokens stay. A limit below their number is an
  // Error.
  TokenizedInput encode_single(std::string_view text, std::optional<std::size_t> max_tokens = std::nullopt) const;
  // The same for two texts that were encoded without the post-processor's tokens. The longer is cut first.
  TokenizedInput frame_pair(std::span<const Token> first, std::span<const Token> second,
                            std::optional<std::size_t> max_tokens) const;

  // For a rendered chat: reads special tokens, except where mark_special_text() marked them.
  Tokens encode_marked(std::string_view text, bool add_special) const;
  // Puts a mark (a Unicode noncharacter) into each special token's spelling. The mark passes through a template.
  std::string mark_special_text(std::string_view text) const;

  // Always valid UTF-8.
  std::string decode(std::span<const Token> tokens, bool keep_special) const;

  // The raw bytes that a token adds to a text, which may be part of a character. Empty for an id with no entry.
  std::string_view bytes_of(Token token) const;
  bool is_special(Token token) const;
  bool has_special(std::string_view spelling) const;
  std::optional<Token> find(std::string_view spelling) const;
  int size() const;
  // Whether decoding drops the space that a text starts with, as SentencePiece does.
  bool drops_leading_space() const;

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace quire::text
