#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/calls/arguments.h"
#include "text/calls/callable_tools.h"
#include "text/calls/literal_arguments.h"

namespace quire::text {

// Lines of <parameter=KEY>, a value and </parameter>, up to </function>. A string has no quotes and no escapes, so
// only the tool's schema tells it from other values. arguments.h describes its functions.
class XmlArguments {
 public:
  // The tool must outlive this. The reader is strict if the tool is held.
  explicit XmlArguments(const CallableTool& tool) : tool_(&tool) {}

  void start(Transcribed& out) const { out.json += '{'; }
  Markers markers() const;
  void take_marker(std::string_view marker, Transcribed& out);
  bool take_byte(char byte, Transcribed& out);
  void finish(Transcribed& out) const;
  bool is_done() const { return place_ == Place::done; }
  bool is_in_text() const { return place_ == Place::text || (place_ == Place::literal && literal_.is_in_text()); }
  // Only a marker can follow, and the JSON so far does not show that the last value has ended.
  bool is_between_parameters() const { return place_ == Place::between; }
  auto operator<=>(const XmlArguments&) const = default;

 private:
  enum class Place : std::uint8_t {
    between,
    key,
    undecided,  // before the byte that shows whether the value is a string
    text,
    literal,    // any other value, when strict
    collected,  // any other value, when not strict: it becomes a string if it turns out to be no literal
    next_tag,   // after what may be the next parameter's tag, in a value that has no closing one
    done,
  };

  bool is_strict() const { return tool_->is_held; }
  Markers value_markers() const;
  void begin_value(Transcribed& out);
  void begin_text(Transcribed& out);
  bool take_first_byte(char byte, Transcribed& out);
  void collect(char byte, Transcribed& out);
  void take_in_next_tag(char byte, Transcribed& out);
  void end_value(std::string_view marker, Transcribed& out);

  const CallableTool* tool_;
  Place place_ = Place::between;
  Place before_tag_ = Place::text;
  bool is_first_ = true;
  bool may_skip_line_break_ = false;
  unsigned types_ = 0;
  std::string key_;  // only as far as it may be one of the tool's, so that all other keys share their states
  std::string collected_;
  LiteralArguments literal_;
};

}  // namespace quire::text
