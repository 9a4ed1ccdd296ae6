#pragma once

#include <compare>
#include <string>

#include "base/bytes.h"

namespace quire::server::responses {

// What a model reads of one item of the input or the output.
struct HistoryItem {
  enum class Kind { system, user, assistant, reasoning, call, result };

  Kind kind;
  std::string text;     // or a call's arguments
  std::string call_id;  // of a call or its result
  std::string tool;     // that a call names, as the model knows it

  Bytes text_bytes() const { return text.size() + call_id.size() + tool.size(); }
  auto operator<=>(const HistoryItem&) const = default;
};

}  // namespace quire::server::responses
