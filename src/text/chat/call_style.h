#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "text/calls/notations.h"
#include "text/calls/tool_calls.h"
#include "text/chat/chat_template.h"
#include "text/chat/history.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::text {

// How a model was taught to write a tool call, and what its template needs around one.
struct CallStyle {
  // Null for a model that writes a call as one JSON object, which the next three describe.
  const Notation* notation = nullptr;
  CallSyntax syntax = CallSyntax::bare;
  std::string opener;  // what comes before the call's object
  std::string arguments_key = "arguments";

  CallWriter write_calls = nullptr;  // set if the template lists tools, but leaves earlier calls to the content
  bool short_ids = false;
  bool sorts_keys = false;          // the model has only seen arguments in the order of the alphabet
  bool needs_descriptions = false;  // the template fails on a tool that has none, or on a default that is no text

  std::vector<std::string_view> end_tokens;  // end a reply, whether or not the checkpoint says so
  // What ends a message of the assistant's and what starts the next, where quire has to write them.
  std::string_view end_of_message;
  std::string_view start_of_message;
};

// By what the template writes, or else by the tokenizer's tokens.
CallStyle call_style_of(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

}  // namespace quire::text
