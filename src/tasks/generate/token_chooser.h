#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "tasks/generate/generation.h"
#include "text/grammar/reply_grammar.h"

namespace quire::tasks {

// Chooses the tokens of one reply: grammar, bias and penalties, then the draw and its log-probabilities.
class TokenChooser {
 public:
  // `request` and `end_tokens` must outlive the chooser.
  TokenChooser(const GenerationRequest& request, std::span<const Token> prompt, std::span<const Token> end_tokens,
               std::uint64_t seed, int sample);

  TokenReport choose(sampling::Scores& scores);
  // The grammar lets nothing more follow.
  bool complete() const { return complete_; }

 private:
  void adjust(sampling::Scores& scores) const;
  float penalised(float score, int count) const;
  float adjusted(Token token, float score) const;
  TokenReport pick(sampling::Scores& scores) const;

  const GenerationRequest& request_;
  std::span<const Token> end_tokens_;
  std::uint64_t seed_;
  int sample_;
  int chosen_ = 0;
  bool penalises_;
  std::map<Token, int> counts_;  // in the reply; 0 for a token that only the prompt holds
  std::optional<text::ReplyGrammarState> grammar_;
  bool complete_ = false;
};

// How likely the model found a token that the prompt gives.
TokenReport score_given_token(sampling::Scores& scores, Token token, int alternatives);

}  // namespace quire::tasks
