#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/marker_guard.h"
#include "text/chat/reasoning.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::text {

// The few tokens of one model that matter where its reasoning meets a constrained value. Threads may share it.
struct MarkerTokens {
  // `call_opener` is what the model writes before a tool call's object.
  MarkerTokens(Tokenizer model_tokenizer, ReasoningMarkers markers, std::string_view call_opener);

  Tokenizer tokenizer;
  // Those that spell a part of the opening marker, of the line breaks after the closing one, or of `call_opener`.
  Tokens lead_in;
  // [n]: those that finish the closing marker after its first n bytes, and go on with more than white space.
  std::vector<Tokens> overrunning;
};

// A grammar, and where in a reply it starts to bind.
struct ReplyGrammar {
  std::shared_ptr<const Grammar> grammar;
  bool rules_out_text = true;                         // it reaches over all of the content
  std::optional<GrammarState> begun;                  // after the start of the value, if the prompt ends with one
  std::shared_ptr<const MarkerTokens> marker_tokens;  // null: no reasoning can come first
  std::string call_opener;                            // may precede the value
};

// The state after `text`. Empty if no value of the grammar starts with it.
std::optional<GrammarState> state_after(std::shared_ptr<const Grammar> grammar, const Tokenizer& tokenizer,
                                        std::string_view text);

// How far one reply has come in a ReplyGrammar, which must outlive it. Its functions are as in GrammarState.
class ReplyGrammarState {
 public:
  ReplyGrammarState(const ReplyGrammar& grammar, const std::optional<ReasoningForm>& reasoning);

  void mask(std::span<float> scores, std::span<const Token> end_tokens) const;
  void advance(Token token);
  bool complete() const { return in_value_ && value_.complete(); }
  std::string forced_text(std::size_t most) const { return in_value_ ? value_.forced_text(most) : ""; }

 private:
  void mask_lead_in(std::span<float> scores, std::span<const Token> end_tokens) const;
  bool continues_lead_in(Token token) const;
  // The state from which the value would go on. Null within a lead-in that is nothing else.
  const GrammarState* value_so_far() const;
  void expect_value();

  const ReplyGrammar& grammar_;
  GrammarState value_;
  bool in_value_ = true;
  std::optional<ReasoningParser> reasoning_;
  MarkerGuard guard_;
  std::vector<std::string> lead_ins_;  // one of them comes next; the empty one is among them
  std::string written_;                // of that one
  // Set while `written_` may also be the start of the value: a list starts as [THINK] does.
  std::optional<GrammarState> written_as_value_;
};

}  // namespace quire::text
