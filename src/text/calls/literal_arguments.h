#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/calls/arguments.h"
#include "text/calls/callable_tools.h"

namespace quire::text {

inline constexpr std::string_view kFence = "<|\"|>";

// Values written as in a programming language. arguments.h describes its functions.
class LiteralArguments {
 public:
  enum class Form : std::uint8_t {
    value,     // one value in JSON or Python: {'a': [True, None]}
    keywords,  // a Python call after its parenthesis: a='x', b=[1])
    fenced,    // an object after its brace, with bare keys and with strings that have no escapes: a:<|"|>x<|"|>,b:[1]}
  };

  // The forms of a call need its tool, which must outlive this.
  explicit LiteralArguments(Form form = Form::value, bool is_strict = false, const CallableTool* tool = nullptr);

  void start(Transcribed& out) const;
  Markers markers() const;
  void take_marker(std::string_view marker, Transcribed& out);
  bool take_byte(char byte, Transcribed& out);
  void finish(Transcribed& out);
  // A lone number counts as done, though it may go on.
  bool is_done() const { return open_.empty() && (place_ == Place::after_value || place_ == Place::number); }
  bool is_in_text() const { return place_ == Place::string; }
  auto operator<=>(const LiteralArguments&) const = default;

 private:
  enum class Place : std::uint8_t {
    value,
    key,
    bare_key,
    colon,
    number,
    string,
    hex_escape,
    after_value,
    // These follow a quote that may be part of the string.
    after_quote,
    next_keyword,
    after_parenthesis,
    next_call,
  };

  bool take_value(char byte, Transcribed& out);
  bool take_key(char byte, Transcribed& out);
  bool take_in_bare_key(char byte, Transcribed& out);
  bool take_in_string(char byte, Transcribed& out);
  void take_hex_digit(char byte, Transcribed& out);
  void take_after_quote(char byte, Transcribed& out);
  std::string keyword_on_trial() const;
  bool may_be_next_keyword() const;
  bool take_after_value(char byte, Transcribed& out);
  bool take_closer(char byte, Transcribed& out);
  void begin_entry(Transcribed& out);
  bool is_in_sequence() const;
  bool skips_blank(char byte);
  bool opens_string(char byte) const;
  void open_string(char quote, Transcribed& out);
  void close_string(Transcribed& out);
  void expect(Place place, bool may_space = false);

  Form form_;
  bool is_strict_;
  const CallableTool* tool_;
  Place place_;
  std::string open_;      // the brackets that are not closed yet
  bool is_empty_ = true;  // the innermost of them has no entry so far
  bool may_space_ = false;
  bool owes_comma_ = false;      // it is written with the next entry, since Python allows one after the last
  bool in_key_ = false;          // the string is a key
  char quote_ = 0;               // that opened the string; 0 for a fence
  bool is_triple_ = false;       // three of them did
  bool has_bare_quote_ = false;  // within the string, which is then not written as Python
  std::string on_trial_;
};

}  // namespace quire::text
