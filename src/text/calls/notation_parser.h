#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/calls/call_reader.h"
#include "text/calls/tool_calls.h"

namespace quire::text {

// What a ToolCallParser does, for a model that has a Notation.
class NotationParser {
 public:
  // Without `parallel`, calls after the first are dropped.
  NotationParser(CallReader reader, bool parallel);

  // Takes valid UTF-8, with the notation's tokens spelled out, and returns valid UTF-8.
  ReplyDelta push(std::string_view text);
  // What was held back, when the reply has ended.
  ReplyDelta finish();

  int call_count() const { return call_count_; }
  // The special tokens of these spellings are part of the notation.
  std::span<const std::string_view> tokens() const { return reader_.notation().tokens; }

 private:
  void report(const CallReader::Events& events, ReplyDelta& delta);
  void add_content(std::string_view text, ReplyDelta& delta);
  void begin_call(const std::string& name, ReplyDelta& delta);

  CallReader reader_;
  bool parallel_;
  std::string blanks_;  // held back, since white space beside a call is part of its markup
  std::string markup_;
  bool follows_call_ = false;  // with nothing but white space since
  bool has_content_ = false;
  bool starts_paragraph_ = false;  // the next content is of a later message
  bool is_wanted_ = false;         // the call that is being read
  int call_count_ = 0;
};

}  // namespace quire::text
