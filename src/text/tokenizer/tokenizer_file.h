#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/string_table.h"

namespace quire::text {

// tokenizer.json of format 1.0 or 2.0, with its two long lists kept out of the JSON tree, where they would take tens of
// MiB.
struct TokenizerFile {
  static TokenizerFile parse(std::string_view text);
  // From vocab.json, with no merges and no settings yet.
  static TokenizerFile of_vocabulary(std::string_view text);

  enum class Model { bpe, word_piece, unigram };

  Model model = Model::bpe;
  nlohmann::json settings;
  StringTable spellings;
  Tokens ids;                              // one per spelling
  std::vector<double> scores;              // for Unigram, one per spelling
  StringTable merge_halves;                // left, right, left, ... in order of rank
  std::vector<std::uint32_t> merge_ranks;  // one for each merge, only if some share a rank
};

// As the tokenizers library numbers them, whatever ids the entries state: a token that the vocabulary lacks takes the
// next id after it.
std::map<std::string, Token> ids_of_added_tokens(const TokenizerFile& file);

void check_tokenizer_size(std::string_view text);
Token checked_token_id(const nlohmann::json& id);

// Null when absent.
const nlohmann::json& member_of(const nlohmann::json& object, std::string_view key);

template <typename T>
T setting_of(const nlohmann::json& object, std::string_view key, T absent) {
  const nlohmann::json& value = member_of(object, key);
  return value.is_null() ? absent : value.get<T>();
}

// The steps of a normalizer, pre-tokenizer, post-processor or decoder. `list` is the key under which a Sequence has
// them.
std::vector<const nlohmann::json*> steps_of(const nlohmann::json& stage, std::string_view list);

// A token in tokenizer_config.json is a string, or an object with "content". Empty for anything else.
std::string configured_spelling(const nlohmann::json& token);

}  // namespace quire::text
