#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/calls/notation_parser.h"
#include "text/calls/tool_calls.h"
#include "text/chat/marker_guard.h"
#include "text/chat/reasoning.h"
#include "text/tokenizer/text_stream.h"

namespace quire::text {

// The parts that a reply may have beside its content. A plain completion has none.
struct ReplyForm {
  std::optional<ReasoningForm> reasoning;
  // At most one of the next two.
  std::optional<ToolCallParser> calls;
  std::optional<NotationParser> notation;
  bool may_call = false;
};

// What a reply has gained. Its strings are valid UTF-8, with no part of a stop string.
struct ReplyParts {
  std::string reasoning;
  std::string text;              // the content
  std::vector<CallDelta> calls;  // at most one piece of each call
  int reasoning_tokens = 0;      // the markers included

  bool has_output() const { return !reasoning.empty() || !text.empty() || !calls.empty(); }
  ReplyParts& operator+=(const ReplyParts& later);
};

// Turns the tokens of one reply into its parts as they come. Stop strings and calls are looked for only after the
// reasoning, and stop strings not in a notation's markup or calls.
class ReplyParser {
 public:
  // `starts_text` is as for a TextStream.
  ReplyParser(Tokenizer tokenizer, ReplyForm form, std::vector<std::string> stops, bool starts_text);

  ReplyParts push(Token token);
  // What was held back, when no more tokens will come.
  ReplyParts finish();

  bool stopped() const { return stops_.stopped(); }
  const std::optional<std::string>& stop_string() const { return stops_.found(); }
  bool called_tools() const {
    return (calls_ && calls_->call_count() > 0) || (notation_ && notation_->call_count() > 0);
  }

 private:
  std::string text_of(Token token);
  ReplyParts after_reasoning(ReasoningParser::Parts parts);
  ReplyParts after_notation(ReplyDelta delta);
  ReplyParts after_stops(std::string text);

  Tokenizer tokenizer_;
  TextStream text_;
  MarkerGuard guard_;
  std::optional<ReasoningParser> reasoning_;
  std::optional<NotationParser> notation_;
  StopStrings stops_;
  std::optional<ToolCallParser> calls_;
  int undecided_tokens_ = 0;  // they count as reasoning if they turn out to open it
};

}  // namespace quire::text
