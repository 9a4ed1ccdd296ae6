#include "text/calls/notation_parser.h"

#include <utility>

namespace quire::text {

NotationParser::NotationParser(CallReader reader, bool parallel) : reader_(std::move(reader)), parallel_(parallel) {}

ReplyDelta NotationParser::push(std::string_view text) {
  CallReader::Events events;
  for (const char byte : text) reader_.take(byte, events);
  ReplyDelta delta;
  report(events, delta);
  return delta;
}

ReplyDelta NotationParser::finish() {
  CallReader::Events events;
  reader_.finish(events);
  ReplyDelta delta;
  report(events, delta);
  delta.content += std::exchange(blanks_, {});
  return delta;
}

void NotationParser::report(const CallReader::Events& events, ReplyDelta& delta) {
  using Kind = CallReader::Event::Kind;
  for (const CallReader::Event& event : events) {
    switch (event.kind) {
      case Kind::content:
        add_content(event.text, delta);
        break;
      case Kind::reasoning:
        delta.reasoning += event.text;
        break;
      case Kind::markup:
        markup_ += event.text;
        break;
      case Kind::markup_is_text:
        add_content(markup_, delta);
        markup_.clear();
        break;
      case Kind::markup_is_spent:
        starts_paragraph_ = has_content_ && reader_.notation().frames_content();
        markup_.clear();
        break;
      case Kind::call:
        begin_call(event.tool->name, delta);
        break;
      case Kind::arguments:
        if (!is_wanted_) break;
        if (delta.calls.empty()) delta.calls.push_back({.index = call_count_ - 1});
        delta.calls.back().arguments += event.text;
        break;
      case Kind::end_of_call:
        break;
    }
  }
}

void NotationParser::add_content(std::string_view text, ReplyDelta& delta) {
  for (const char byte : text) {
    if (!is_blank_byte(byte)) {
      if (starts_paragraph_) blanks_ = "\n\n";
      delta.content += std::exchange(blanks_, {});
      delta.content += byte;
      has_content_ = true;
      starts_paragraph_ = false;
      follows_call_ = false;
    } else if (!follows_call_) {
      blanks_ += byte;
    }
  }
}

void NotationParser::begin_call(const std::string& name, ReplyDelta& delta) {
  blanks_.clear();
  follows_call_ = true;
  is_wanted_ = parallel_ || call_count_ == 0;
  if (!is_wanted_) return;
  delta.calls.push_back({.index = call_count_, .name = name});
  ++call_count_;
}

}  // namespace quire::text
