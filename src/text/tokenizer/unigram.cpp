#include "text/tokenizer/unigram.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/vocabulary.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

// A character that has no token scores this much below the rarest token, as in SentencePiece.
constexpr double kUnknownPenalty = 10;

// What Scratch::last_tokens holds besides ids.
constexpr Token kUnreached = -1;
constexpr Token kUnknownCharacter = -2;

}  // namespace

Unigram::Unigram(const TokenizerFile& file, const Vocabulary& vocabulary)
    : vocabulary_(&vocabulary),
      trie_(vocabulary),
      scores_(file.scores),
      unknown_score_(std::ranges::min(scores_) - kUnknownPenalty) {
  const nlohmann::json& model = member_of(file.settings, "model");
  if (const nlohmann::json& id = member_of(model, "unk_id"); !id.is_null()) unknown_ = checked_token_id(id);
  if (unknown_ && *unknown_ >= std::ssize(scores_)) {
    reject("model.unk_id is {}, and model.vocab has only {} tokens", *unknown_, scores_.size());
  }
  byte_tokens_.fill(-1);
  if (!setting_of(model, "byte_fallback", false)) return;
  for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = vocabulary.find(byte_token_spelling(byte)).value_or(-1);
}

// The best path is read from its end, so the tokens are added in reverse and turned round afterwards.
void Unigram::encode(std::string_view word, Scratch& scratch, Tokens& out) const {
  find_best_paths(word, scratch);
  const auto is_unknown = [this](Token token) { return token == kUnknownCharacter || token == unknown_; };
  const auto start_of_token_before = [&](std::size_t end) {
    const Token token = scratch.last_tokens[end];
    if (token == kUnknownCharacter) return end - last_character(word.substr(0, end)).size;
    return end - vocabulary_->spellings()[token].size();
  };
  const auto before = std::ssize(out);
  for (std::size_t end = word.size(); end > 0;) {
    std::size_t start = start_of_token_before(end);
    if (is_unknown(scratch.last_tokens[end])) {
      while (start > 0 && is_unknown(scratch.last_tokens[start])) start = start_of_token_before(start);
      add_unknown_reversed(word.substr(start, end - start), out);
    } else {
      out.push_back(scratch.last_tokens[end]);
    }
    end = start;
  }
  std::reverse(out.begin() + before, out.end());
}

// Among paths with equal sums, the one with the longest last token stays.
void Unigram::find_best_paths(std::string_view word, Scratch& scratch) const {
  scratch.last_tokens.assign(word.size() + 1, kUnreached);
  const auto sum_at = [&](std::size_t end) -> double& { return scratch.sums[end % scratch.sums.size()]; };
  const auto offer = [&](std::size_t end, Token token, double sum) {
    if (scratch.last_tokens[end] != kUnreached && sum <= sum_at(end)) return;
    scratch.last_tokens[end] = token;
    sum_at(end) = sum;
  };
  sum_at(0) = 0;
  for (std::size_t start = 0; start < word.size();) {
    const std::string_view rest = word.substr(start);
    const std::size_t character_size = first_character(rest).size;
    const double sum = sum_at(start);
    bool character_has_token = false;
    trie_.for_each_match(PrefixTrie::kRoot, rest, [&](Token token, std::size_t size) {
      offer(start + size, token, sum + scores_[token]);
      character_has_token |= size == character_size;
    });
    if (!character_has_token) offer(start + character_size, kUnknownCharacter, sum + unknown_score_);
    start += character_size;
  }
}

// A run of unknown characters falls back to its bytes, and then to one unknown token.
void Unigram::add_unknown_reversed(std::string_view run, Tokens& out) const {
  const auto byte_token = [this](unsigned char byte) { return byte_tokens_[byte]; };
  if (const std::optional<Token> spelled = vocabulary_->find(run)) {
    out.push_back(*spelled);
  } else if (std::ranges::all_of(run, [&](char byte) { return byte_token(byte) >= 0; })) {
    std::transform(run.rbegin(), run.rend(), std::back_inserter(out), byte_token);
  } else if (unknown_) {
    out.push_back(*unknown_);
  } else {
    reject("the tokenizer has no token for U+{:04X}, and no unknown token",
           static_cast<std::uint32_t>(first_character(run).code));
  }
}

}  // namespace quire::text
