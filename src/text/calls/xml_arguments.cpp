#include "text/calls/xml_arguments.h"

#include <cctype>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "text/calls/marker_scanner.h"

namespace quire::text {
namespace {

// Models sometimes leave </parameter> out. The end of the call ends a value too, and so does a declared parameter.
constexpr std::string_view kNextTag = "\n<parameter=";
constexpr std::string_view kEndOfCall = "\n</function>\n</tool_call>";

struct WordParameter {
  std::string_view marker;
  std::string_view json;
  unsigned type;
};

// Where a string may stand too, only the end of the value tells these from its start.
constexpr WordParameter kWordParameters[] = {
    {"true\n</parameter>", "true", kBooleanType},   {"True\n</parameter>", "true", kBooleanType},
    {"false\n</parameter>", "false", kBooleanType}, {"False\n</parameter>", "false", kBooleanType},
    {"null\n</parameter>", "null", kNullType},      {"None\n</parameter>", "null", kNullType}};

// The type other than a string whose values may start with this byte.
unsigned type_starting_with(char byte) {
  if (is_one_of(byte, "-0123456789")) return kNumberType;
  if (is_one_of(byte, "tTfF")) return kBooleanType;
  if (is_one_of(byte, "nN")) return kNullType;
  if (byte == '[') return kArrayType;
  return byte == '{' ? kObjectType : 0U;
}

std::optional<std::string> json_of_literal(std::string_view text) {
  LiteralArguments literal;
  MarkerScanner scanner;
  std::string json;
  for (const char byte : text) {
    scanner.add(byte);
    while (const std::optional<MarkerScanner::Symbol> symbol = scanner.next(literal.markers())) {
      Transcribed out;
      if (!symbol->marker.empty()) {
        literal.take_marker(symbol->marker, out);
      } else if (!literal.take_byte(symbol->byte, out)) {
        return std::nullopt;
      }
      json += out.json;
      scanner.put_back(out.unread);
    }
  }
  if (!scanner.held().empty() || !nlohmann::json::accept(json)) return std::nullopt;
  return json;
}

}  // namespace

Markers XmlArguments::markers() const {
  if (place_ == Place::key) return {is_strict() ? ">\n" : ">"};
  if (place_ == Place::next_tag) return {};
  if (place_ != Place::between) return value_markers();
  if (is_strict()) return {"\n<parameter=", "\n</function>"};
  return {"<parameter=", "</function>", "</tool_call>"};
}

Markers XmlArguments::value_markers() const {
  if (place_ == Place::literal && !literal_.is_done()) return literal_.markers();
  Markers markers{"\n</parameter>", "</parameter>"};
  if (!is_strict()) markers.insert(markers.end(), {kNextTag, kEndOfCall});
  if (place_ != Place::undecided || !is_strict()) return markers;
  for (const WordParameter& word : kWordParameters) {
    if ((word.type & types_) != 0) markers.push_back(word.marker);
  }
  return markers;
}

void XmlArguments::take_marker(std::string_view marker, Transcribed& out) {
  if (place_ == Place::key) {
    begin_value(out);
  } else if (marker.ends_with("</parameter>")) {
    end_value(marker, out);
  } else if (marker == kEndOfCall) {
    end_value(marker, out);
    out.unread = marker;
  } else if (marker == kNextTag && !is_strict()) {
    before_tag_ = place_;
    place_ = Place::next_tag;
  } else if (place_ == Place::literal) {
    literal_.take_marker(marker, out);
  } else if (marker.ends_with('=')) {
    out.json += is_first_ ? "\"" : ", \"";
    is_first_ = false;
    place_ = Place::key;
  } else {
    out.json += '}';
    place_ = Place::done;
  }
}

bool XmlArguments::take_byte(char byte, Transcribed& out) {
  if (place_ == Place::next_tag) {
    take_in_next_tag(byte, out);
    return true;
  }
  const bool ends_tag_line = may_skip_line_break_ && byte == '\n';
  may_skip_line_break_ = false;
  if (ends_tag_line) return true;
  switch (place_) {
    case Place::key:
      if (tool_->has_key_starting(key_)) key_ += byte;
      if (!tool_->has_key_starting(key_)) key_ = "\n";
      append_escaped(out.json, byte);
      return byte != '\n';
    case Place::undecided:
      return take_first_byte(byte, out);
    case Place::text:
      append_escaped(out.json, byte);
      return true;
    case Place::literal:
      return literal_.take_byte(byte, out);
    case Place::collected:
      collect(byte, out);
      return true;
    default:
      return !is_strict() && is_blank_byte(byte);
  }
}

void XmlArguments::finish(Transcribed& out) const {
  if (place_ == Place::between) out.json += '}';
  if (place_ == Place::collected) out.json += collected_;
}

void XmlArguments::begin_value(Transcribed& out) {
  out.json += "\": ";
  types_ = tool_->types_of(key_);
  key_.clear();
  may_skip_line_break_ = !is_strict();
  literal_ = LiteralArguments(LiteralArguments::Form::value, is_strict());
  if (types_ == kStringType) {
    begin_text(out);
  } else if ((types_ & kStringType) != 0) {
    place_ = Place::undecided;
  } else {
    place_ = is_strict() ? Place::literal : Place::collected;
  }
}

void XmlArguments::begin_text(Transcribed& out) {
  out.json += '"';
  append_escaped(out.json, collected_);
  collected_.clear();
  place_ = Place::text;
}

bool XmlArguments::take_first_byte(char byte, Transcribed& out) {
  // A strict reader has the words among its markers.
  const unsigned others = is_strict() ? types_ & ~(kBooleanType | kNullType) : types_;
  if ((type_starting_with(byte) & others) == 0) {
    begin_text(out);
  } else {
    place_ = is_strict() ? Place::literal : Place::collected;
  }
  return take_byte(byte, out);
}

void XmlArguments::collect(char byte, Transcribed& out) {
  constexpr std::size_t kLongerThanAnyWord = 8;
  collected_ += byte;
  const bool starts_with_letter = std::isalpha(static_cast<unsigned char>(collected_.front())) != 0;
  if (starts_with_letter && collected_.size() > kLongerThanAnyWord) begin_text(out);
}

void XmlArguments::take_in_next_tag(char byte, Transcribed& out) {
  const bool is_declared = byte == '>' && tool_->parameter_types.contains(key_);
  key_ += byte;
  if (!is_declared && tool_->has_key_starting(key_)) return;
  out.unread = std::exchange(key_, {});
  place_ = before_tag_;
  if (is_declared) {
    end_value(kNextTag, out);
    out.unread.insert(0, kNextTag);
  } else {
    for (const char written : kNextTag) take_byte(written, out);
  }
}

void XmlArguments::end_value(std::string_view marker, Transcribed& out) {
  std::optional<std::string> json;
  for (const WordParameter& word : kWordParameters) {
    if (marker == word.marker) json = word.json;
  }
  if (place_ == Place::collected) json = json_of_literal(collected_);
  if (json) {
    out.json += *json;
  } else if (place_ != Place::literal) {
    if (place_ != Place::text) begin_text(out);
    out.json += '"';
  }
  *this = XmlArguments(*tool_);
  is_first_ = false;
}

}  // namespace quire::text
