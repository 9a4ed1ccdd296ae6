#pragma once

#include <string>
#include <string_view>
#include <vector>

// What the readers of a call's arguments share. Each is a small value that turns a model's notation into JSON:
//
//   start(out)            writes what the JSON starts with.
//   markers()             the runs of bytes that have a meaning here. None starts with another.
//   take_marker(m, out)   takes one of them. The CallReader holds bytes back for as long as they may become one.
//   take_byte(b, out)     takes a byte that is part of no marker. False if it does not belong here.
//   finish(out)           the text has ended, or has broken the notation.
//   is_done()             the arguments are whole.
//   is_in_text()          within a string, where every byte but controls and " \ ' < stands for itself.
//
// They put a space after a comma or a colon, because a schema's constant arrays and objects are matched in that form.
//
// A strict reader is for arguments that a grammar constrains. It takes one way to write them and bounded white space,
// and writes each byte's JSON at once, so that the schema can refuse that byte.
namespace quire::text {

using Markers = std::vector<std::string_view>;

struct Transcribed {
  std::string json;
  std::string unread;  // bytes that were taken on trial, and are to be given again
};

inline bool is_blank_byte(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }
inline bool is_one_of(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }

// As the inside of a JSON string.
void append_escaped(std::string& json, char byte);
void append_escaped(std::string& json, std::string_view text);

// Arguments that are JSON already. It only finds their end.
class JsonArguments {
 public:
  explicit JsonArguments(bool is_strict = false) : is_strict_(is_strict) {}

  void start(Transcribed& /*out*/) const {}
  Markers markers() const { return {}; }
  void take_marker(std::string_view /*marker*/, Transcribed& /*out*/) const {}
  bool take_byte(char byte, Transcribed& out);
  void finish(Transcribed& out) const;
  bool is_done() const { return has_begun_ && depth_ == 0; }
  bool is_in_text() const { return in_string_ && !escaped_; }
  auto operator<=>(const JsonArguments&) const = default;

 private:
  bool is_strict_;
  bool has_begun_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
  int depth_ = 0;
};

}  // namespace quire::text
