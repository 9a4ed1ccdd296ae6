#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>

#include "base/hit_rate.h"
#include "batch/work.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::tasks {

// Guesses the next tokens of one reply without a model: from text that its grammar forces, or else by prompt lookup,
// which copies what followed the longest earlier match of the last tokens. It scores its first guess at every token,
// checked or not, so it learns at no cost how far this reply repeats itself.
class Drafter {
 public:
  // `prompt` and `tokenizer` must outlive it. The tokenizer may know more tokens than the model's `vocabulary`.
  Drafter(std::span<const Token> prompt, const text::Tokenizer& tokenizer, int vocabulary);

  // Takes the reply's next token. `forced_text` gives what the grammar forces after it, up to so many bytes.
  void push(Token token, const std::function<std::string(std::size_t)>& forced_text);
  // At most `most` tokens, with their chances.
  batch::Proposal draft(int most) const;

 private:
  static constexpr int kLengthClasses = 7;

  int length() const { return static_cast<int>(prompt_.size() + reply_.size()); }
  Token token_at(int position) const;
  void find_longest_match();
  Tokens spell(const std::string& text) const;

  std::span<const Token> prompt_;
  const text::Tokenizer& tokenizer_;
  int vocabulary_;
  Tokens reply_;
  int match_length_ = 0;
  int match_end_ = 0;  // the position that follows the earlier match
  std::array<HitRate, kLengthClasses> lookup_hits_;
  Tokens forced_;
  HitRate forced_hits_;
};

}  // namespace quire::tasks
