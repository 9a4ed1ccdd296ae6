#include "text/calls/literal_arguments.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <utility>

#include "text/utf8.h"

namespace quire::text {
namespace {

constexpr std::size_t kDeepestLiteral = 64;
constexpr char kOpenTuple = ',';  // among the open brackets, where a parenthesis is the call's
constexpr std::string_view kTripleQuotes[] = {R"(""")", "'''"};

struct Respelling {
  std::string_view written;
  std::string_view json;
};

// Templates print JSON or Python as it comes, so models write either.
constexpr Respelling kLiteralWords[] = {{"true", "true"}, {"false", "false"}, {"null", "null"},
                                        {"True", "true"}, {"False", "false"}, {"None", "null"}};
constexpr Respelling kLiteralEscapes[] = {{"\\'", "'"},   {"\\\"", "\\\""}, {"\\\\", "\\\\"}, {"\\/", "/"},
                                          {"\\n", "\\n"}, {"\\t", "\\t"},   {"\\r", "\\r"},   {"\\b", "\\b"},
                                          {"\\f", "\\f"}, {"\\u", "\\u"},   {"\\x", "\\u00"}};
constexpr std::string_view kLongEscape = "\\U";  // of eight digits, which JSON lacks

Markers written_forms(std::span<const Respelling> respellings) {
  Markers markers;
  for (const Respelling& respelling : respellings) markers.push_back(respelling.written);
  return markers;
}

std::string_view json_form(std::span<const Respelling> respellings, std::string_view written) {
  for (const Respelling& respelling : respellings) {
    if (respelling.written == written) return respelling.json;
  }
  return {};
}

// An escape that names no character stands for itself.
std::string long_escape_text(const std::string& escape) {
  const auto code = static_cast<char32_t>(std::stoul(escape.substr(kLongEscape.size()), nullptr, 16));
  return is_scalar_value(code) ? utf8_of({&code, 1}) : escape;
}

}  // namespace

LiteralArguments::LiteralArguments(Form form, bool is_strict, const CallableTool* tool)
    : form_(form), is_strict_(is_strict), tool_(tool), place_(form == Form::value ? Place::value : Place::key) {
  if (form != Form::value) open_ = form == Form::keywords ? "(" : "{";
}

void LiteralArguments::start(Transcribed& out) const {
  if (form_ != Form::value) out.json += '{';
}

Markers LiteralArguments::markers() const {
  const bool has_fences = form_ == Form::fenced;
  if (place_ == Place::string && quote_ == 0) return {kFence};
  if (place_ == Place::string) {
    Markers markers = written_forms(kLiteralEscapes);
    if (!is_strict_) markers.push_back(kLongEscape);
    if (is_triple_) markers.push_back(kTripleQuotes[quote_ == '"' ? 0 : 1]);
    return markers;
  }
  if (place_ == Place::key && has_fences) {
    // A bare key would end at its first colon.
    Markers markers(tool_->keys_with_colons.begin(), tool_->keys_with_colons.end());
    if (!is_strict_) markers.push_back(kFence);
    return markers;
  }
  if (place_ == Place::bare_key && open_.back() == '(' && !is_strict_) return {" ="};
  if (place_ != Place::value) return {};
  Markers markers = written_forms(kLiteralWords);
  if (has_fences) markers.push_back(kFence);
  if (form_ == Form::keywords && !is_strict_) markers.insert(markers.end(), {kTripleQuotes[0], kTripleQuotes[1]});
  return markers;
}

void LiteralArguments::take_marker(std::string_view marker, Transcribed& out) {
  const bool is_triple = std::ranges::count(kTripleQuotes, marker) > 0;
  const bool is_quote = is_triple || marker == kFence;
  begin_entry(out);
  if (place_ == Place::bare_key) {
    take_in_bare_key('=', out);
  } else if (is_quote && place_ == Place::string) {
    close_string(out);
  } else if (is_quote) {
    open_string(is_triple ? marker.front() : '\0', out);
    is_triple_ = is_triple;
  } else if (place_ == Place::key) {
    out.json += '"';
    append_escaped(out.json, marker.substr(0, marker.size() - 1));
    take_in_bare_key(':', out);
  } else if (place_ == Place::value) {
    out.json += json_form(kLiteralWords, marker);
    expect(Place::after_value);
  } else if (!is_strict_ && is_one_of(marker.back(), "Uux")) {
    on_trial_ = marker;
    place_ = Place::hex_escape;
  } else {
    out.json += json_form(kLiteralEscapes, marker);
  }
}

bool LiteralArguments::take_byte(char byte, Transcribed& out) {
  switch (place_) {
    case Place::value:
      return is_blank_byte(byte) ? skips_blank(byte) : take_value(byte, out);
    case Place::key:
      return is_blank_byte(byte) ? skips_blank(byte) : take_key(byte, out);
    case Place::bare_key:
      return take_in_bare_key(byte, out);
    case Place::colon:
      if (byte != ':') return !is_strict_ && is_blank_byte(byte);
      out.json += ": ";
      expect(Place::value, /*may_space=*/true);
      return true;
    case Place::number:
      if (!is_one_of(byte, "0123456789.eE+-")) return take_after_value(byte, out);
      out.json += byte;
      return true;
    case Place::string:
      return take_in_string(byte, out);
    case Place::hex_escape:
      take_hex_digit(byte, out);
      return true;
    case Place::after_value:
      return take_after_value(byte, out);
    default:
      take_after_quote(byte, out);
      return true;
  }
}

void LiteralArguments::finish(Transcribed& out) {
  if (place_ < Place::after_quote) return;
  out.unread = std::exchange(on_trial_, {});
  close_string(out);
}

bool LiteralArguments::take_value(char byte, Transcribed& out) {
  if (is_one_of(byte, "])")) return (is_empty_ || owes_comma_) && take_closer(byte, out);
  begin_entry(out);
  if (opens_string(byte)) {
    open_string(byte, out);
  } else if (is_one_of(byte, "-0123456789")) {
    out.json += byte;
    expect(Place::number);
  } else if (is_one_of(byte, "[{") && open_.size() < kDeepestLiteral) {
    out.json += byte;
    open_ += byte;
    expect(byte == '[' ? Place::value : Place::key);
    is_empty_ = true;
  } else if (byte == '(' && form_ == Form::keywords && !is_strict_ && open_.size() < kDeepestLiteral) {
    out.json += '[';
    open_ += kOpenTuple;
    expect(Place::value);
    is_empty_ = true;
  } else {
    return false;
  }
  return true;
}

bool LiteralArguments::take_key(char byte, Transcribed& out) {
  if (is_one_of(byte, "})")) return (is_empty_ || owes_comma_) && take_closer(byte, out);
  begin_entry(out);
  const bool is_keyword = open_.back() == '(';
  if (opens_string(byte) && !is_keyword) {
    open_string(byte, out);
    return true;
  }
  if (is_strict_ && !is_keyword && form_ != Form::fenced) return false;
  out.json += '"';
  expect(Place::bare_key);
  return take_in_bare_key(byte, out);
}

bool LiteralArguments::take_in_bare_key(char byte, Transcribed& out) {
  const bool is_keyword = open_.back() == '(';
  if (byte == (is_keyword ? '=' : ':')) {
    out.json += "\": ";
    expect(Place::value, /*may_space=*/!is_keyword);
    return true;
  }
  // These show that the key has no value, and would let it run on to the end of the reply.
  if (!is_strict_ && is_one_of(byte, is_keyword ? "\n)" : "\n}")) return false;
  append_escaped(out.json, byte);
  return true;
}

bool LiteralArguments::take_in_string(char byte, Transcribed& out) {
  if (quote_ == 0 || byte != quote_ || is_triple_) {
    append_escaped(out.json, byte);
    // As in Python, a backslash that starts no escape stands for itself.
    return !is_strict_ || quote_ == 0 || byte != '\\';
  }
  if (open_ == "(" && !is_strict_) {
    place_ = Place::after_quote;
  } else {
    close_string(out);
  }
  return true;
}

void LiteralArguments::take_hex_digit(char byte, Transcribed& out) {
  constexpr std::size_t kLeadBytes = 2;  // the backslash and the letter
  on_trial_ += byte;
  const std::string_view lead = std::string_view(on_trial_).substr(0, kLeadBytes);
  const std::string_view digits = std::string_view(on_trial_).substr(kLeadBytes);
  if (std::isxdigit(static_cast<unsigned char>(byte)) == 0) {
    append_escaped(out.json, lead);
    out.unread = digits;
  } else if (digits.size() < (lead == kLongEscape ? 8U : lead == "\\u" ? 4U : 2U)) {
    return;
  } else if (lead == kLongEscape) {
    append_escaped(out.json, long_escape_text(on_trial_));
  } else {
    out.json.append(json_form(kLiteralEscapes, lead)).append(digits);
  }
  on_trial_.clear();
  place_ = Place::string;
}

// Some templates put an argument between quotes without escaping it. So such a quote ends the string only if
// the next keyword follows it, or the next call, or the end of the calls.
void LiteralArguments::take_after_quote(char byte, Transcribed& out) {
  on_trial_ += byte;
  const bool in_name = place_ == Place::next_keyword || place_ == Place::next_call;
  if (is_blank_byte(byte) || (in_name && !is_one_of(byte, "'\",=()[]{}"))) return;
  if (!in_name && byte == ',') {
    place_ = place_ == Place::after_quote ? Place::next_keyword : Place::next_call;
    return;
  }
  const bool follows_comma = place_ == Place::next_keyword && keyword_on_trial().empty();
  if ((place_ == Place::after_quote || follows_comma) && byte == ')') {
    place_ = Place::after_parenthesis;
    return;
  }
  const bool ends_string = (place_ == Place::next_keyword && byte == '=' && may_be_next_keyword()) ||
                           (place_ == Place::next_call && byte == '(') ||
                           (place_ == Place::after_parenthesis && is_one_of(byte, "]<"));
  out.unread = std::exchange(on_trial_, {});
  if (ends_string) return close_string(out);
  append_escaped(out.json, quote_);
  has_bare_quote_ = true;
  place_ = Place::string;
}

std::string LiteralArguments::keyword_on_trial() const {
  std::string keyword = on_trial_.substr(0, on_trial_.size() - 1);
  std::erase_if(keyword, [](char byte) { return byte == ',' || is_blank_byte(byte); });
  return keyword;
}

// A string with quotes of its own is often code, which has keywords too: SET a='x', b='y'.
bool LiteralArguments::may_be_next_keyword() const {
  return !has_bare_quote_ || tool_->parameter_types.empty() || tool_->parameter_types.contains(keyword_on_trial());
}

bool LiteralArguments::take_after_value(char byte, Transcribed& out) {
  place_ = Place::after_value;
  if (is_blank_byte(byte)) return !is_strict_;
  if (byte != ',' || open_.empty()) return take_closer(byte, out);
  owes_comma_ = true;
  if (is_strict_) begin_entry(out);
  expect(is_in_sequence() ? Place::value : Place::key, /*may_space=*/true);
  return true;
}

void LiteralArguments::begin_entry(Transcribed& out) {
  if (owes_comma_) out.json += ", ";
  owes_comma_ = false;
}

bool LiteralArguments::take_closer(char byte, Transcribed& out) {
  if (open_.empty()) return false;
  const char closer = open_.back() == '[' ? ']' : open_.back() == '{' ? '}' : ')';
  if (byte != closer) return false;
  out.json += is_in_sequence() ? ']' : '}';
  open_.pop_back();
  owes_comma_ = false;
  expect(Place::after_value);
  return true;
}

bool LiteralArguments::is_in_sequence() const { return open_.back() == '[' || open_.back() == kOpenTuple; }

bool LiteralArguments::skips_blank(char byte) {
  if (!is_strict_) return true;
  const bool is_allowed = may_space_ && byte == ' ';
  may_space_ = false;
  return is_allowed;
}

bool LiteralArguments::opens_string(char byte) const {
  return is_one_of(byte, "\"'") && !(is_strict_ && form_ == Form::fenced);
}

void LiteralArguments::open_string(char quote, Transcribed& out) {
  out.json += '"';
  in_key_ = place_ == Place::key;
  quote_ = quote;
  expect(Place::string);
}

void LiteralArguments::close_string(Transcribed& out) {
  out.json += '"';
  expect(in_key_ ? Place::colon : Place::after_value);
  in_key_ = false;
  quote_ = 0;
  is_triple_ = false;
  has_bare_quote_ = false;
}

void LiteralArguments::expect(Place place, bool may_space) {
  place_ = place;
  may_space_ = may_space;
  is_empty_ = false;
}

}  // namespace quire::text
