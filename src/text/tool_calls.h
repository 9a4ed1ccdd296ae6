#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

// How a model writes a call.
enum class CallSyntax {
  tagged,  // anywhere in the reply: <tool_call>{"name": ..., "arguments": {...}}</tool_call>
  bare,    // the reply starts with such an object, or a list of them; "parameters" may stand for "arguments"
};

// A piece of one call. The first piece of each call has its name, and no later one does.
struct CallDelta {
  int index = 0;
  std::string name;
  std::string arguments;  // the pieces join to the JSON text of the arguments
};

struct ReplyDelta {
  std::string content;
  std::vector<CallDelta> calls;
};

// Splits one reply, as it streams, into content and tool calls. The joined result does not depend on how the text was
// cut into pieces. What is not a call to a known tool stays content. Copy it for each choice.
class ToolCallParser {
 public:
  // Without `parallel`, calls after the first are dropped.
  ToolCallParser(CallSyntax syntax, std::vector<std::string> tool_names, bool parallel);

  // Takes valid UTF-8, and returns valid UTF-8.
  ReplyDelta push(std::string_view text);
  // What was held back, when the reply has ended.
  ReplyDelta finish();
  // Above 0, a reply that stopped by itself has the finish reason tool_calls.
  int call_count() const { return call_count_; }

 private:
  int call_count_ = 0;
};

}  // namespace quire::text
