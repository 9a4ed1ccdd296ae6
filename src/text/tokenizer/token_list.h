#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace quire::text {

struct TokenizerFile;

// A tokenizer as a GGUF file keeps it: lists, and names where tokenizer.json would have rules.
struct TokenList {
  enum class Kind { normal = 1, unknown, control, user_defined, unused, byte };

  std::string model;      // "gpt2" is BPE over bytes, "llama" is SentencePiece's, and "gemma4" is BPE over characters
  std::string splitting;  // for "gpt2": the name of the way in which text is cut into words
  std::vector<std::string_view> spellings;
  std::vector<Kind> kinds;
  std::vector<double> scores;            // for "llama": the neighbours that make the highest are joined first
  std::vector<std::string_view> merges;  // for the others: each is "left right"
  std::optional<Token> start;
  std::optional<Token> end;
  std::optional<Token> unknown;
  std::optional<bool> adds_start;  // empty: as is usual for the model and splitting
  bool adds_end = false;
  bool adds_space = true;  // for "llama": before a text

  // Those that end a turn, as their spelling tells.
  Tokens turn_ends() const;
};

// The tokenizer.json that gives the same ids.
TokenizerFile tokenizer_file_of(const TokenList& list);

}  // namespace quire::text
