#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/embedding/text_encoder.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

using models::EncoderInput;

// What becomes of an input that has more tokens than a limit.
struct LengthRule {
  enum class Excess { refuse, drop_end, drop_start, further_windows };

  int limit;  // special tokens and the prompt included
  Excess excess = Excess::refuse;
};

// One text or pair as the model reads it: in one window, unless the rule allows more.
struct FittedInput {
  std::vector<EncoderInput> windows;  // none if the rule refuses it
  std::size_t uncut_length = 0;
};

// How texts become the inputs of an embedding model or a reranker. Immutable.
class InputFormat {
 public:
  // `token_types` is the number that the model has embeddings for.
  InputFormat(text::Tokenizer tokenizer, models::SentenceModules modules, int vocabulary, int token_types);

  const models::SentenceModules& modules() const { return modules_; }

  // Every window starts with the prompt.
  FittedInput fit_text(std::string_view prompt, std::string_view text, LengthRule rule) const;
  // For the tokens of a text alone.
  FittedInput fit_tokens(std::span<const Token> tokens, LengthRule rule) const;
  // With the prompt, and without special tokens.
  Tokens query_tokens(std::string_view query) const;
  // The rule may only refuse, or drop the end of whichever text is longer. The document is also cut to
  // `most_document_tokens`.
  FittedInput fit_pair(std::span<const Token> query, std::string_view document, LengthRule rule,
                       std::optional<int> most_document_tokens) const;

  // What lies between the special tokens that the tokenizer puts round a text. Empty if these tokens do not have them,
  // or if it puts none.
  std::optional<std::span<const Token>> inside_special_tokens(std::span<const Token> tokens) const;
  // For tokens that are to be read as they are.
  InputFormat without_special_tokens() const;

 private:
  std::string in_model_case(std::string text) const;
  Tokens bare_tokens(std::string text) const;
  FittedInput fit(std::span<const Token> prompt, std::span<const Token> text, int first_pooled, LengthRule rule) const;
  void check_in_vocabulary(std::span<const Token> tokens) const;

  text::Tokenizer tokenizer_;
  models::SentenceModules modules_;
  int vocabulary_;
  int token_types_;
  std::vector<std::string> cased_specials_;  // with `lower_case`: the special tokens that it would change
  Tokens opening_;                           // the special tokens before a text
  Tokens closing_;                           // and after it
};

}  // namespace quire::runtime
