#include "text/calls/notations.h"

#include "text/calls/literal_arguments.h"

namespace quire::text {
namespace notation_tables {

using enum Notation::Place;
using Needs = Notation::Needs;

constexpr Notation::Step kXmlSteps[] = {
    {content, "<tool_call>", opened, Needs::calls},
    {content, "<function=", name, Needs::new_line},  // some models leave the outer tag out
    {opened, "<function=", name},
    {name, ">", arguments},
    {after_call, "</tool_call>", content, Needs::freedom},
};
constexpr std::string_view kXmlTokens[] = {"<tool_call>", "</tool_call>"};

constexpr Notation::Step kFencedSteps[] = {
    {content, "<|tool_call>", opened, Needs::calls},
    {opened, "call:", name},
    {name, "{", arguments},
    {after_call, "<tool_call|>", content, Needs::freedom},
    {content, "<|channel>thought\n", reasoning, Needs::freedom},
    {content, "<channel|>", content, Needs::freedom},
    {reasoning, "<channel|>", content},
    {reasoning, "<|tool_call>", opened},
};
constexpr std::string_view kFencedTokens[] = {"<|tool_call>", "<tool_call|>", kFence, "<|channel>", "<channel|>"};

constexpr Notation::Step kPythonSteps[] = {
    {content, "<|tool_call_start|>", opened, Needs::calls},
    {opened, "[", name},
    {name, "(", arguments},
    {after_call, ",", name, Needs::freedom},
    {after_call, "]", after_call, Needs::freedom},
    {after_call, "<|tool_call_end|>", content, Needs::freedom},
};
constexpr std::string_view kPythonTokens[] = {"<|tool_call_start|>", "<|tool_call_end|>"};

constexpr Notation::Step kBracketSteps[] = {
    {content, "[TOOL_CALLS]", name, Needs::calls},
    {name, "[CALL_ID]", call_id},
    {name, "[ARGS]", arguments},
    {call_id, "[ARGS]", arguments},
};
constexpr std::string_view kBracketTokens[] = {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"};

// A reply is a series of messages. The prompt has the start and the role of the first. A message with a recipient is
// a call, and the recipient stands before the channel or after it.
constexpr Notation::Step kHarmonySteps[] = {
    {message, "<|start|>", role},
    {message, "to=functions.", name, Needs::calls},
    {message, "<|channel|>", channel},
    {role, "assistant", header},
    {header, "to=functions.", name, Needs::calls},
    {header, "<|channel|>", channel},

    {channel, "analysis", analysis, Needs::freedom},
    {analysis, "to=functions.", name},
    {analysis, "<|message|>", reasoning},
    {reasoning, "<|end|>", message},

    {channel, "commentary", commentary, Needs::calls},
    {commentary, "to=functions.", name},
    {commentary, "<|message|>", content, Needs::freedom},
    {commentary, "<|constrain|>", final_format, Needs::freedom},
    {commentary, "json", final_ready, Needs::freedom},

    {channel, "final", final_channel, Needs::content},
    {final_channel, "<|constrain|>", final_format},
    {final_channel, "json", final_ready},
    {final_channel, "<|message|>", content},
    {final_format, "json", final_ready},
    {final_format, "JSON", final_ready},
    {final_ready, "<|message|>", content},
    {content, "<|end|>", message, Needs::freedom},
    {content, "<|start|>", role, Needs::freedom},

    {name, " ", named},
    {name, "<|channel|>", call_channel},
    {name, "<|constrain|>", call_format},
    {name, "<|message|>", arguments},
    {named, "<|channel|>", call_channel},
    {named, "<|constrain|>", call_format},
    {named, "json", call_ready},
    {named, "code", call_ready, Needs::freedom},
    {named, "<|message|>", arguments},
    {call_channel, "commentary", call_header},
    {call_channel, "analysis", call_header, Needs::freedom},
    {call_header, "<|constrain|>", call_format},
    {call_header, "json", call_ready},
    {call_header, "code", call_ready, Needs::freedom},
    {call_header, "<|message|>", arguments},
    {call_format, "json", call_ready},
    {call_ready, "<|message|>", arguments},
    {after_call, "<|call|>", message, Needs::freedom},
    {after_call, "<|end|>", message, Needs::freedom},
};
constexpr std::string_view kHarmonyTokens[] = {"<|start|>",   "<|channel|>", "<|constrain|>",
                                               "<|message|>", "<|end|>",     "<|call|>"};

}  // namespace notation_tables

const Notation kXmlNotation{notation_tables::kXmlSteps, Notation::Arguments::xml, notation_tables::kXmlTokens, '\n'};
const Notation kFencedNotation{notation_tables::kFencedSteps, Notation::Arguments::fenced,
                               notation_tables::kFencedTokens};
const Notation kPythonNotation{notation_tables::kPythonSteps, Notation::Arguments::keywords,
                               notation_tables::kPythonTokens};
const Notation kBracketNotation{notation_tables::kBracketSteps, Notation::Arguments::json,
                                notation_tables::kBracketTokens};
const Notation kHarmonyNotation{notation_tables::kHarmonySteps, Notation::Arguments::json,
                                notation_tables::kHarmonyTokens, ' ', Notation::Place::message};

}  // namespace quire::text
