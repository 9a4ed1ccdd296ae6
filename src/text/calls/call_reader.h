#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/calls/arguments.h"
#include "text/calls/callable_tools.h"
#include "text/calls/literal_arguments.h"
#include "text/calls/marker_scanner.h"
#include "text/calls/notations.h"
#include "text/calls/xml_arguments.h"

namespace quire::text {

// Reads a reply in a Notation byte by byte, and gives each call's arguments as JSON. The parser and the grammar run
// equal readers, so the arguments that a client gets are the very JSON that the schema admitted. It is a small value:
// a grammar copies and compares it to find the tokens that may follow.
class CallReader {
 public:
  // What a grammar holds the reply to.
  enum class Demand : std::uint8_t { nothing, call, call_or_value };

  struct Event {
    enum class Kind : std::uint8_t {
      content,
      reasoning,
      markup,           // to be kept until one of the next two
      markup_is_spent,  // it led to a call or a message
      markup_is_text,
      call,  // to `tool`
      arguments,
      end_of_call,
    };

    Kind kind;
    std::string text;
    const CallableTool* tool = nullptr;
  };
  using Events = std::vector<Event>;

  CallReader(const Notation& notation, std::shared_ptr<const CallableTools> tools, Demand demand);

  // For a reply that continues the content of a message.
  void start_in_content() { place_ = Place::content; }

  // False if the byte breaks what is demanded, or the arguments of a held tool. Reading goes on all the same.
  bool take(char byte, Events& events);
  // A token has ended. Of the markers that are special tokens, none can now be finished from the bytes that are held.
  void end_token(const Markers& special);
  // Takes what was held back as part of no marker. False as for take().
  bool flush(Events& events) { return read_held(events, /*is_last=*/true); }
  // When the reply has ended.
  void finish(Events& events);

  const Notation& notation() const { return *notation_; }
  Demand demand() const { return demand_; }
  // Whether take() may refuse a byte here.
  bool is_strict() const;
  bool is_in_markup() const { return place_ >= Place::opened; }
  // Whether every byte but controls and " \ ' < would be passed on as it is.
  bool is_in_text() const;
  // The markers that have a meaning here, and the bytes that may be the start of one.
  Markers markers() const;
  const std::string& held() const { return scanner_.held(); }
  // Whether nothing but a marker can follow, whose JSON a schema may still refuse.
  bool awaits_marker() const;

  auto operator<=>(const CallReader&) const = default;

 private:
  using Place = Notation::Place;

  bool read_held(Events& events, bool is_last);
  bool allows(const Notation::Step& step) const;
  void take_marker(std::string_view marker, Events& events);
  bool take_byte(char byte, Events& events);
  bool take_markup(char byte);
  void begin_arguments(Events& events);
  void pass_on(Transcribed out, Events& events);
  void end_call(Events& events);
  void return_to_content(Events& events);

  const Notation* notation_;
  std::shared_ptr<const CallableTools> tools_;
  Demand demand_;
  Place place_;
  MarkerScanner scanner_;
  Markers broken_;                // by the end of a token within the held bytes
  bool starts_line_ = true;       // in the content
  std::uint8_t loose_bytes_ = 0;  // of markup since the last marker, where their number is limited
  std::string name_;
  bool is_held_ = false;  // the tool whose arguments are being read
  std::variant<JsonArguments, LiteralArguments, XmlArguments> arguments_;
};

}  // namespace quire::text
