#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

// Where a model writes a call that is one JSON object.
enum class CallSyntax {
  tagged,  // anywhere in the reply: <tool_call>{"name": ..., "arguments": {...}}</tool_call>
  bare,    // the reply starts with such an object, or a list of them; "parameters" may stand for "arguments"
  // The next two are for replies that a grammar constrains.
  forced,    // one such object, after whatever the model opens a call with
  or_value,  // one such object, or else a JSON value, which may have a "name" too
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
  std::string reasoning;  // where a notation lets the model return to it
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
  enum class Place { content, before_call, in_call, after_call };

  // The JSON object that is being read.
  struct Call {
    int depth = 1;
    bool in_string = false;
    bool escaped = false;
    bool in_value = false;  // after a key's colon
    bool accepted = false;  // it names a known tool
    bool wanted = false;    // and is to be reported
    bool has_arguments = false;
    std::string name;       // with CallSyntax::or_value, until the arguments follow it
    std::string key;        // as JSON
    std::string value;      // as JSON, except for an object of arguments
    std::string arguments;  // not reported yet
  };

  void take(char byte);
  void take_content(char byte);
  void take_after_call(char byte);
  void take_in_call(char byte);
  void add_to_field(char byte);
  void end_field();
  void accept(const std::string& name);
  void end_call();
  void report_arguments();
  void give_up();

  CallSyntax syntax_;
  std::vector<std::string> tool_names_;
  bool parallel_;
  Place place_;
  std::string held_;           // content, unless a call follows
  std::size_t tag_bytes_ = 0;  // how much of a tag `held_` ends with
  Call call_;
  int call_count_ = 0;
  ReplyDelta delta_;
};

}  // namespace quire::text
