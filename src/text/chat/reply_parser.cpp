#include "text/chat/reply_parser.h"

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
      stops_(std::move(stops)),
      calls_(std::move(form.calls)) {}

ReplyParts ReplyParser::push(Token token) {
  if (!reasoning_) return after_stops(stops_.push(text_.push(token)));
  const std::string_view spelling = tokenizer_.bytes_of(token);
  const bool is_special_marker = tokenizer_.is_special(token) && reasoning_->awaits(spelling);
  const std::string text = is_special_marker ? text_.finish().append(spelling) : text_.push(token);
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
  parts += after_stops(stops_.finish());
  if (!calls_) return parts;
  ReplyDelta held = calls_->finish();
  parts += {.text = std::move(held.content), .calls = std::move(held.calls)};
  return parts;
}

ReplyParts ReplyParser::after_reasoning(ReasoningParser::Parts parts) {
  ReplyParts result = after_stops(stops_.push(parts.content));
  result.reasoning = std::move(parts.reasoning);
  return result;
}

ReplyParts ReplyParser::after_stops(std::string text) {
  if (!calls_) return {.text = std::move(text)};
  ReplyDelta delta = calls_->push(text);
  return {.text = std::move(delta.content), .calls = std::move(delta.calls)};
}

}  // namespace quire::text
