#include "text/tokenizer/word_piece.h"

#include "base/error.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/vocabulary.h"
#include "text/utf8.h"

namespace quire::text {

WordPiece::WordPiece(const TokenizerFile& file, const Vocabulary& vocabulary) : trie_(vocabulary) {
  const nlohmann::json& model = member_of(file.settings, "model");
  continuations_ = trie_.node_of(setting_of<std::string>(model, "continuing_subword_prefix", "##"));
  const auto unknown = setting_of<std::string>(model, "unk_token", "[UNK]");
  unknown_ = vocabulary.find(unknown).value_or(-1);
  if (unknown_ < 0) reject("the unknown token {:.60?} is not in the vocabulary", unknown);
  const auto limit = setting_of<nlohmann::json>(model, "max_input_chars_per_word", 100U);
  if (!limit.is_number_unsigned()) reject("model.max_input_chars_per_word must be a whole number, 0 or more");
  max_characters_ = limit.get<std::size_t>();
}

void WordPiece::encode(std::string_view word, Scratch& /*scratch*/, Tokens& out) const {
  const std::size_t before = out.size();
  const bool too_long = word.size() > max_characters_ && count_characters(word) > max_characters_;
  if (!too_long && cover(word, out)) return;
  out.resize(before);
  out.push_back(unknown_);
}

bool WordPiece::cover(std::string_view word, Tokens& out) const {
  for (std::optional<PrefixTrie::Node> start = PrefixTrie::kRoot; !word.empty(); start = continuations_) {
    if (!start) return false;
    Token longest = -1;
    std::size_t covered = 0;
    trie_.for_each_match(*start, word, [&](Token token, std::size_t size) {
      longest = token;
      covered = size;
    });
    if (longest < 0) return false;
    out.push_back(longest);
    word.remove_prefix(covered);
  }
  return true;
}

}  // namespace quire::text
