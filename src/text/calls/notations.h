#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// The ways in which models write tool calls, other than as one JSON object. Each is a table of the markers that lead
// from a reply's content to a call's arguments and back.
namespace quire::text {

struct Notation {
  enum class Place : std::uint8_t {
    content,
    value,  // content that a grammar constrains, once it has begun
    reasoning,
    arguments,
    after_call,
    // The rest are markup before a call or a message, which becomes content if it leads to neither.
    opened,
    name,
    call_id,
    message,
    role,
    header,
    channel,
    analysis,
    commentary,
    final_channel,
    final_format,
    final_ready,
    named,
    call_channel,
    call_header,
    call_format,
    call_ready,
  };

  // What the reply must be allowed, for a step to be taken. `new_line` is freedom at the start of a line.
  enum class Needs : std::uint8_t { nothing, calls, content, freedom, new_line };

  struct Step {
    Place from;
    std::string_view marker;
    Place to;
    Needs needs = Needs::nothing;
  };

  enum class Arguments : std::uint8_t { json, xml, keywords, fenced };

  // Every reply starts with markup, whether it has calls or not.
  bool frames_content() const { return first != Place::content; }
  // Empty where a call is a message of its own.
  std::string_view call_token() const { return frames_content() ? std::string_view() : tokens.front(); }

  std::span<const Step> steps;
  Arguments arguments;
  std::span<const std::string_view> tokens;  // the markers that models have a token for, the call's opener first
  char gap = 0;                              // the white space that is usual between markers, if any
  Place first = Place::content;
};

// <tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>
extern const Notation kXmlNotation;
// <|tool_call>call:add{a:1,b:<|"|>x<|"|>}<tool_call|>
extern const Notation kFencedNotation;
// <|tool_call_start|>[add(a=1, b='x'), now()]<|tool_call_end|>
extern const Notation kPythonNotation;
// [TOOL_CALLS]add[ARGS]{"a": 1}, perhaps with [CALL_ID] and an id after the name
extern const Notation kBracketNotation;
// <|channel|>commentary to=functions.add <|constrain|>json<|message|>{"a": 1}
extern const Notation kHarmonyNotation;

}  // namespace quire::text
