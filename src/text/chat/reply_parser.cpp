#include "text/chat/reply_parser.h"

#include <algorithm>
#include <utility>

namespace quire::text {

ReplyParts& ReplyParts::operator+=(const ReplyParts& later) {
  reasoning += later.reasoning;
  text += later.text;
  reasoning_tokens += later.reasoning_tokens;
  for (const CallDelta& piece : later.calls) {
    if (!calls.empty() && calls.back().index == piece.index) {
      calls.back().arguments += piece.arguments;
    } else {
      calls.push_back(piece);
    }
  }
  return *this;
}

ReplyParser::ReplyParser(Tokenizer tokenizer, ReplyForm form, std::vector<std::string> stops, bool starts_text)
    : tokenizer_(std::move(tokenizer)),
      text_(tokenizer_, starts_text),
      reasoning_(form.reasoning),
      notation_(std::move(form.notation)),
      stops_(std::move(stops)),
      calls_(std::move(form.calls)) {
  if (form.reasoning) guard_.watch(form.reasoning->markers.closing, tokenizer_);
  if (!notation_) return;
  for (const std::string_view marker : notation_->tokens()) guard_.watch(marker, tokenizer_);
}

ReplyParts ReplyParser::push(Token token) {
  if (reasoning_ && reasoning_->gives_way_to(tokenizer_.bytes_of(token), tokenizer_.is_special(token))) {
    ReplyParts parts = after_reasoning(reasoning_->close());
    return parts += push(token);
  }
  const std::string text = guard_.push(text_of(token));
  if (!reasoning_) return after_reasoning({.content = text});
  const bool was_reasoning = reasoning_->is_reasoning();
  if (reasoning_->is_undecided()) ++undecided_tokens_;
  ReplyParts parts = after_reasoning(reasoning_->push(text));
  if (was_reasoning) {
    parts.reasoning_tokens = 1;
  } else if (reasoning_->is_reasoning()) {
    parts.reasoning_tokens = undecided_tokens_;
  }
  return parts;
}

ReplyParts ReplyParser::finish() {
  std::string rest = text_.finish();
  ReplyParts parts = after_reasoning(reasoning_ ? reasoning_->push(rest) : ReasoningParser::Parts{.content = rest});
  if (reasoning_) parts += after_reasoning(reasoning_->finish());
  if (notation_) parts += after_notation(notation_->finish());
  parts += after_stops(stops_.finish());
  if (!calls_) return parts;
  ReplyDelta held = calls_->finish();
  parts += {.text = std::move(held.content), .calls = std::move(held.calls)};
  return parts;
}

// A special token has no text, unless it is a marker that one of the parsers reads.
std::string ReplyParser::text_of(Token token) {
  if (!tokenizer_.is_special(token)) return text_.push(token);
  const std::string_view spelling = tokenizer_.bytes_of(token);
  const bool is_reasoning = reasoning_ && reasoning_->is_reasoning();
  const bool is_of_notation = notation_ && !is_reasoning && std::ranges::count(notation_->tokens(), spelling) > 0;
  const bool is_marker = is_of_notation || (reasoning_ && reasoning_->awaits(spelling));
  return is_marker ? text_.finish().append(spelling) : std::string();
}

ReplyParts ReplyParser::after_reasoning(ReasoningParser::Parts parts) {
  if (!notation_) MarkerGuard::remove_breaks(parts.content);
  ReplyParts result =
      notation_ ? after_notation(notation_->push(parts.content)) : after_stops(stops_.push(parts.content));
  MarkerGuard::remove_breaks(parts.reasoning);
  result.reasoning = std::move(parts.reasoning.append(result.reasoning));
  return result;
}

ReplyParts ReplyParser::after_notation(ReplyDelta delta) {
  MarkerGuard::remove_breaks(delta.reasoning);
  MarkerGuard::remove_breaks(delta.content);
  for (CallDelta& call : delta.calls) MarkerGuard::remove_breaks(call.arguments);
  const int reasoning_tokens = delta.reasoning.empty() ? 0 : 1;
  return {std::move(delta.reasoning), stops_.push(delta.content), std::move(delta.calls), reasoning_tokens};
}

ReplyParts ReplyParser::after_stops(std::string text) {
  if (!calls_) return {.text = std::move(text)};
  ReplyDelta delta = calls_->push(text);
  return {.text = std::move(delta.content), .calls = std::move(delta.calls)};
}

}  // namespace quire::text
