#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "sampling/sampler.h"
#include "text/grammar/reply_grammar.h"

namespace quire::sampling {

struct Penalties {
  float frequency = 0;
  float presence = 0;
  float repetition = 1;
  std::map<Token, float> bias;

  bool counts_tokens() const { return frequency != 0 || presence != 0 || repetition != 1; }
  // What a token loses, beside the repetition penalty, for having been chosen that often.
  float for_count(int count) const { return count > 0 ? frequency * static_cast<float>(count) + presence : 0; }
  // The most by which they multiply a difference.
  float steepness() const { return std::max(repetition, 1 / repetition); }
};

// How each token of a reply is chosen and reported.
struct SamplingParams {
  Sampling sampling;
  Penalties penalties;
  std::optional<int> top_logprobs;  // set: report log-probabilities, with this many alternatives
};

struct TokenLogprob {
  Token token;
  float logprob;
};

struct TokenReport {
  Token token;
  std::optional<float> logprob;  // empty unless asked for, and for a prompt's first token
  std::vector<TokenLogprob> alternatives;
};

// Chooses the tokens of one reply: the grammar's mask, bias and penalties, then the draw and its log-probabilities.
class TokenChooser {
 public:
  // `params` and `end_tokens` must outlive the chooser. `sample` tells the replies to one prompt apart.
  TokenChooser(const SamplingParams& params, std::optional<text::ReplyGrammarState> grammar,
               std::span<const Token> prompt, std::span<const Token> end_tokens, std::uint64_t seed, int sample);

  // Of the choice that comes after those tokens have been chosen too.
  std::optional<ScoreNeeds> needs(std::span<const Token> first_chosen) const;
  TokenReport choose(Scores& scores);
  // The grammar lets nothing more follow.
  bool complete() const { return complete_; }
  // As GrammarState::forced_text().
  std::string forced_text(std::size_t most) const { return grammar_ ? grammar_->forced_text(most) : ""; }

 private:
  void adjust(Scores& scores) const;
  float penalised(float score, int count) const;
  float adjusted(Token token, float score) const;
  TokenReport pick(Scores& scores) const;

  const SamplingParams& params_;
  std::span<const Token> end_tokens_;
  std::uint64_t seed_;
  int sample_;
  int chosen_ = 0;
  std::map<Token, int> counts_;  // in the reply; 0 for a token that only the prompt holds
  std::optional<text::ReplyGrammarState> grammar_;
  bool complete_ = false;
};

// How likely the model found a token that the prompt gives.
TokenReport score_given_token(Scores& scores, Token token, int alternatives);
ScoreNeeds needs_of_given_token(Token token);

}  // namespace quire::sampling
