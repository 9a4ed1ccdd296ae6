#include "text/grammar/reply_grammar.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"

namespace quire::text {
namespace {

constexpr float kMaskedOut = -std::numeric_limits<float>::infinity();

void mask_out(std::span<const Token> tokens, std::span<float> scores) {
  for (const Token token : tokens) {
    if (token < std::ssize(scores)) scores[token] = kMaskedOut;
  }
}

// A tokenizer may join the marker's last character with the line break after it.
std::string opening_line(ReasoningMarkers markers) { return std::string(markers.opening).append(markers.gap); }

}  // namespace

MarkerTokens::MarkerTokens(Tokenizer model_tokenizer, ReasoningMarkers markers, std::string_view call_opener)
    : tokenizer(std::move(model_tokenizer)), overrunning(markers.closing.size()) {
  const std::string before = opening_line(markers);
  const std::string after = std::string("\n\n").append(call_opener);
  // A special marker cannot be pieced together.
  const bool is_special = tokenizer.has_special(markers.closing);
  const std::size_t cuts = is_special ? 1 : overrunning.size();
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view bytes = tokenizer.bytes_of(token);
    if (bytes.empty()) continue;
    if (before.find(bytes) != std::string::npos || after.find(bytes) != std::string::npos) lead_in.push_back(token);
    for (std::size_t written = 0; written < cuts; ++written) {
      const std::string_view rest = markers.closing.substr(written);
      const std::size_t at = written == 0 || bytes.starts_with(rest) ? bytes.find(rest) : std::string_view::npos;
      if (at == std::string_view::npos) continue;
      if (bytes.find_first_not_of(kWhitespace, at + rest.size()) == std::string_view::npos) continue;
      overrunning[written].push_back(token);
    }
  }
}

// Byte by byte, since encoding the text could normalise it or put a space first.
std::optional<GrammarState> state_after(std::shared_ptr<const Grammar> grammar, const Tokenizer& tokenizer,
                                        std::string_view text) {
  std::array<std::optional<Token>, 256> token_of_byte;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view bytes = tokenizer.bytes_of(token);
    if (bytes.size() == 1 && !tokenizer.is_special(token)) token_of_byte[static_cast<unsigned char>(bytes[0])] = token;
  }
  GrammarState state(std::move(grammar));
  try {
    for (const unsigned char byte : text) {
      const std::optional<Token> token = token_of_byte[byte];
      if (!token || state.complete()) return std::nullopt;
      state.advance(*token);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return state;
}

ReplyGrammarState::ReplyGrammarState(const ReplyGrammar& grammar, const std::optional<ReasoningForm>& reasoning)
    : grammar_(grammar), value_(grammar.begun.value_or(GrammarState(grammar.grammar))) {
  if (!reasoning || !grammar.marker_tokens) return;
  reasoning_.emplace(*reasoning);
  guard_.watch(reasoning->markers.closing, grammar.marker_tokens->tokenizer);
  in_value_ = false;
  lead_ins_ = {"", opening_line(reasoning->markers), grammar.call_opener};
}

void ReplyGrammarState::mask(std::span<float> scores, std::span<const Token> end_tokens) const {
  if (reasoning_ && reasoning_->is_reasoning()) {
    mask_out(grammar_.marker_tokens->overrunning[0], scores);
    mask_out(grammar_.marker_tokens->overrunning[reasoning_->closing_bytes()], scores);
    // A reply that ends by itself has its value.
    if (grammar_.rules_out_text) mask_out(end_tokens, scores);
  } else if (in_value_ || !grammar_.rules_out_text) {
    value_.mask(scores, end_tokens);
  } else {
    mask_lead_in(scores, end_tokens);
  }
}

void ReplyGrammarState::mask_lead_in(std::span<float> scores, std::span<const Token> end_tokens) const {
  std::vector<std::pair<Token, float>> allowed;
  for (const Token token : grammar_.marker_tokens->lead_in) {
    if (token < std::ssize(scores) && continues_lead_in(token)) allowed.emplace_back(token, scores[token]);
  }
  if (const GrammarState* value = value_so_far()) {
    value->mask(scores, end_tokens);
  } else if (allowed.empty()) {
    value_.mask(scores, end_tokens);
  } else {
    std::ranges::fill(scores, kMaskedOut);
  }
  for (const auto& [token, score] : allowed) scores[token] = score;
}

const GrammarState* ReplyGrammarState::value_so_far() const {
  if (std::ranges::count(lead_ins_, written_) > 0) return &value_;
  return written_as_value_ ? &*written_as_value_ : nullptr;
}

bool ReplyGrammarState::continues_lead_in(Token token) const {
  const std::string longer = written_ + std::string(grammar_.marker_tokens->tokenizer.bytes_of(token));
  return std::ranges::any_of(lead_ins_, [&](const std::string& lead_in) { return lead_in.starts_with(longer); });
}

void ReplyGrammarState::advance(Token token) {
  if (in_value_ || !reasoning_) return value_.advance(token);
  const Tokenizer& tokenizer = grammar_.marker_tokens->tokenizer;
  const std::string_view bytes = tokenizer.bytes_of(token);
  if (reasoning_->gives_way_to(bytes, tokenizer.is_special(token))) {
    reasoning_->close();
    expect_value();
  }
  const bool was_reasoning = reasoning_->is_reasoning();
  if (!tokenizer.is_special(token) || reasoning_->awaits(bytes)) reasoning_->push(guard_.push(bytes));
  if (reasoning_->is_reasoning()) return;
  if (was_reasoning) return expect_value();
  if (grammar_.rules_out_text && continues_lead_in(token)) {
    if (written_.empty()) written_as_value_ = value_;
    if (written_as_value_) written_as_value_ = written_as_value_->after(token);
    written_ += bytes;
    return;
  }
  if (const GrammarState* value = value_so_far()) value_ = *value;
  in_value_ = grammar_.rules_out_text || !reasoning_->is_undecided();
  value_.advance(token);
}

void ReplyGrammarState::expect_value() {
  // Where text is not ruled out, the grammar has been given the opening marker too.
  value_ = grammar_.begun.value_or(GrammarState(grammar_.grammar));
  written_.clear();
  lead_ins_.clear();
  for (const std::string line_breaks : {"", "\n", "\n\n"}) {
    lead_ins_.push_back(line_breaks);
    lead_ins_.push_back(line_breaks + grammar_.call_opener);
  }
}

}  // namespace quire::text
