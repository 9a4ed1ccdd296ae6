#include "text/calls/tool_calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "text/calls/arguments.h"

namespace quire::text {
namespace {

constexpr std::string_view kOpeningTag = "<tool_call>";
constexpr std::string_view kClosingTag = "</tool_call>";

std::optional<std::string> json_string(const std::string& text) {
  if (!text.starts_with('"')) return std::nullopt;
  const nlohmann::json value = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

bool is_arguments_key(std::string_view key) { return key == R"("arguments")" || key == R"("parameters")"; }

}  // namespace

ToolCallParser::ToolCallParser(CallSyntax syntax, std::vector<std::string> tool_names, bool parallel)
    : syntax_(syntax),
      tool_names_(std::move(tool_names)),
      parallel_(parallel),
      place_(syntax == CallSyntax::tagged ? Place::content : Place::before_call) {}

ReplyDelta ToolCallParser::push(std::string_view text) {
  for (const char byte : text) take(byte);
  report_arguments();
  return std::exchange(delta_, {});
}

ReplyDelta ToolCallParser::finish() {
  if (place_ != Place::after_call && !call_.accepted) give_up();
  return std::exchange(delta_, {});
}

void ToolCallParser::take(char byte) {
  switch (place_) {
    case Place::content:
      return take_content(byte);
    case Place::in_call:
      return take_in_call(byte);
    case Place::after_call:
      return take_after_call(byte);
    case Place::before_call:
      if (syntax_ == CallSyntax::forced && byte != '{') return;
      if (byte == '{' || byte == '[' || is_blank_byte(byte)) {
        held_ += byte;
        if (byte == '{') place_ = Place::in_call;
      } else {
        give_up();
        take_content(byte);
      }
  }
}

// White space before a call belongs to the syntax, so it is held back with the start of a tag.
void ToolCallParser::take_content(char byte) {
  if (tag_bytes_ > 0 && byte != kOpeningTag[tag_bytes_]) give_up();
  held_ += byte;
  if (syntax_ != CallSyntax::tagged) return give_up();
  if (byte != kOpeningTag[tag_bytes_]) {
    if (!is_blank_byte(byte)) give_up();
    return;
  }
  ++tag_bytes_;
  if (tag_bytes_ == kOpeningTag.size()) {
    tag_bytes_ = 0;
    place_ = Place::before_call;
  }
}

void ToolCallParser::take_after_call(char byte) {
  if (byte == kClosingTag[tag_bytes_]) {
    tag_bytes_ = (tag_bytes_ + 1) % kClosingTag.size();
  } else if (tag_bytes_ > 0 || (!is_blank_byte(byte) && byte != ',' && byte != ';' && byte != ']')) {
    const std::string_view start_of_tag = kClosingTag.substr(0, std::exchange(tag_bytes_, 0));
    place_ = start_of_tag.empty() ? Place::before_call : Place::content;
    for (const char earlier : start_of_tag) take(earlier);
    take(byte);
  }
}

void ToolCallParser::take_in_call(char byte) {
  if (!call_.in_string && byte == '<') {  // the closing tag came before the last brace
    end_call();
    return take(byte);
  }
  if (!call_.accepted) held_ += byte;
  if (call_.in_string) {
    call_.in_string = call_.escaped || byte != '"';
    call_.escaped = !call_.escaped && byte == '\\';
    add_to_field(byte);
  } else if (call_.depth == 1 && byte == '}') {
    end_call();
  } else if (call_.depth == 1 && byte == ',') {
    end_field();
  } else if (call_.depth == 1 && byte == ':') {
    call_.in_value = true;
    if (!call_.name.empty() && is_arguments_key(call_.key)) accept(std::exchange(call_.name, {}));
  } else if (call_.depth > 1 || !is_blank_byte(byte)) {
    call_.in_string = byte == '"';
    if (byte == '{' || byte == '[') ++call_.depth;
    add_to_field(byte);
    if ((byte == '}' || byte == ']') && call_.depth > 1) --call_.depth;
  }
}

void ToolCallParser::add_to_field(char byte) {
  if (!call_.in_value) {
    call_.key += byte;
  } else if (call_.depth > 1 && is_arguments_key(call_.key)) {
    call_.arguments += byte;
    call_.has_arguments = true;
  } else {
    call_.value += byte;
  }
}

void ToolCallParser::end_field() {
  const std::string key = std::exchange(call_.key, {});
  const std::optional<std::string> text = json_string(std::exchange(call_.value, {}));
  call_.in_value = false;
  if (is_arguments_key(key) && text && !text->empty()) {  // the arguments as OpenAI sends them, in a string
    call_.arguments += *text;
    call_.has_arguments = true;
  }
  if (key != R"("name")" || call_.accepted) return;
  if (!text || std::ranges::count(tool_names_, *text) == 0) return give_up();
  if (syntax_ == CallSyntax::or_value) {
    call_.name = *text;
  } else {
    accept(*text);
  }
}

void ToolCallParser::accept(const std::string& name) {
  held_.clear();
  call_.accepted = true;
  call_.wanted = parallel_ || call_count_ == 0;
  if (call_.wanted) {
    delta_.calls.push_back({.index = call_count_, .name = name});
    ++call_count_;
  }
}

void ToolCallParser::end_call() {
  end_field();
  if (!call_.accepted) return give_up();
  if (!call_.has_arguments) call_.arguments = "{}";
  report_arguments();
  call_ = {};
  place_ = Place::after_call;
}

void ToolCallParser::report_arguments() {
  if (!call_.wanted || call_.arguments.empty()) return;
  if (delta_.calls.empty()) delta_.calls.push_back({call_count_ - 1, "", ""});
  delta_.calls.back().arguments += std::exchange(call_.arguments, {});
}

// What was held back is content after all.
void ToolCallParser::give_up() {
  delta_.content += held_;
  held_.clear();
  tag_bytes_ = 0;
  call_ = {};
  place_ = Place::content;
}

}  // namespace quire::text
