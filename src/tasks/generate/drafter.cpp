#include "tasks/generate/drafter.h"

#include <algorithm>

namespace quire::tasks {
namespace {

// A match this long is followed without looking for a longer one.
constexpr int kSureMatch = 16;
constexpr std::size_t kMostForcedBytes = 48;

// 1, 2, 3, 4, up to 7, up to 15, and more.
int length_class(int length) { return length <= 4 ? length - 1 : length < 8 ? 4 : length < kSureMatch ? 5 : 6; }

}  // namespace

Drafter::Drafter(std::span<const Token> prompt, const text::Tokenizer& tokenizer, int vocabulary)
    : prompt_(prompt),
      tokenizer_(tokenizer),
      vocabulary_(vocabulary),
      lookup_hits_{HitRate(0.15F), HitRate(0.3F),  HitRate(0.45F), HitRate(0.55F),
                   HitRate(0.7F),  HitRate(0.85F), HitRate(0.93F)},
      forced_hits_(0.8F) {}

Token Drafter::token_at(int position) const {
  return position < std::ssize(prompt_) ? prompt_[position] : reply_[position - prompt_.size()];
}

// The latest among equals.
void Drafter::find_longest_match() {
  const int last = length() - 1;
  match_length_ = 0;
  for (int end = last - 1; end >= 0 && match_length_ < kSureMatch; --end) {
    int matched = 0;
    while (matched < kSureMatch && matched <= end && token_at(end - matched) == token_at(last - matched)) ++matched;
    if (matched <= match_length_) continue;
    match_length_ = matched;
    match_end_ = end + 1;
  }
}

// After a line break, since some tokenizers put a space before a text's first word.
Tokens Drafter::spell(const std::string& text) const {
  if (text.empty()) return {};
  const Tokens tokens = tokenizer_.encode("\n" + text, {.add_special = false, .parse_special = false});
  auto first = tokens.end();
  std::size_t bytes = 0;
  while (first != tokens.begin() && bytes < text.size()) {
    --first;
    bytes += tokenizer_.bytes_of(*first).size();
  }
  if (bytes != text.size()) return {};
  return {first, std::find_if(first, tokens.end(), [&](Token token) { return token >= vocabulary_; })};
}

void Drafter::push(Token token, const std::function<std::string(std::size_t)>& forced_text) {
  const bool copied = match_length_ > 0 && token_at(match_end_) == token;
  if (match_length_ > 0) lookup_hits_[length_class(match_length_)].record(copied);
  reply_.push_back(token);
  // No other match can have overtaken one that goes on.
  if (copied) {
    ++match_length_;
    ++match_end_;
  } else {
    find_longest_match();
  }

  const bool was_forced = !forced_.empty() && forced_.front() == token;
  if (!forced_.empty()) forced_hits_.record(was_forced);
  if (was_forced) forced_.erase(forced_.begin());
  if (!was_forced || forced_.empty()) forced_ = spell(forced_text(kMostForcedBytes));
}

batch::Proposal Drafter::draft(int most) const {
  batch::Proposal draft;
  // The lookup goes on where it agrees with the grammar, since it also knows how this reply spaces its text.
  const bool lookup_agrees = match_length_ > 0 && (forced_.empty() || token_at(match_end_) == forced_.front());
  const int count = lookup_agrees ? most : std::min(most, static_cast<int>(forced_.size()));
  bool follows_grammar = true;
  for (int at = 0; at < count; ++at) {
    // A match that runs into the guesses repeats them.
    const int source = match_end_ + at;
    const Token token = !lookup_agrees      ? forced_[at]
                        : source < length() ? token_at(source)
                                            : draft.tokens[source - length()];
    follows_grammar = follows_grammar && at < std::ssize(forced_) && forced_[at] == token;
    const float by_lookup = lookup_agrees ? lookup_hits_[length_class(match_length_ + at)].chance() : 0;
    draft.tokens.push_back(token);
    draft.chances.push_back(std::max(by_lookup, follows_grammar ? forced_hits_.chance() : 0));
  }
  return draft;
}

}  // namespace quire::tasks
