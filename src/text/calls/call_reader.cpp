#include "text/calls/call_reader.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace quire::text {

CallReader::CallReader(const Notation& notation, std::shared_ptr<const CallableTools> tools, Demand demand)
    : notation_(&notation), tools_(std::move(tools)), demand_(demand), place_(notation.first) {}

bool CallReader::take(char byte, Events& events) {
  scanner_.add(byte);
  return read_held(events, /*is_last=*/false);
}

void CallReader::end_token(const Markers& special) {
  broken_.clear();
  for (const std::string_view marker : special) {
    if (!held().empty() && marker.starts_with(held())) broken_.push_back(marker);
  }
}

void CallReader::finish(Events& events) {
  // Part of a marker, where nothing else can stand, is no text of the model's.
  if (is_in_markup() && notation_->frames_content()) return;
  if (awaits_marker()) scanner_ = {};
  // Arguments that a grammar holds are not completed, since they would then look as if they fitted.
  if (is_held_) return;
  flush(events);
  if (place_ == Place::arguments) {
    Transcribed out;
    std::visit([&](auto& arguments) { arguments.finish(out); }, arguments_);
    pass_on(std::move(out), events);
    flush(events);
  }
  if (is_in_markup()) events.push_back({Event::Kind::markup_is_text});
}

bool CallReader::is_strict() const { return demand_ != Demand::nothing || is_held_; }

bool CallReader::is_in_text() const {
  if (!held().empty()) return false;
  if (place_ != Place::arguments) return place_ == Place::value;
  return std::visit([](const auto& arguments) { return arguments.is_in_text(); }, arguments_);
}

bool CallReader::awaits_marker() const {
  const auto* xml = std::get_if<XmlArguments>(&arguments_);
  return xml != nullptr && xml->is_between_parameters();
}

Markers CallReader::markers() const {
  if (place_ == Place::arguments) {
    return std::visit([](const auto& arguments) { return arguments.markers(); }, arguments_);
  }
  Markers markers;
  if (place_ == Place::name && tools_->find(name_) == nullptr) return markers;
  for (const Notation::Step& step : notation_->steps) {
    if (allows(step)) markers.push_back(step.marker);
  }
  return markers;
}

bool CallReader::allows(const Notation::Step& step) const {
  using Needs = Notation::Needs;
  if (step.from != place_) return false;
  if (step.needs == Needs::new_line && !starts_line_) return false;
  if (demand_ == Demand::nothing || step.needs == Needs::nothing) return true;
  if (step.needs == Needs::calls) return !tools_->empty();
  return step.needs == Needs::content && demand_ == Demand::call_or_value;
}

bool CallReader::read_held(Events& events, bool is_last) {
  bool fits = true;
  while (!held().empty()) {
    Markers candidates = markers();
    for (const std::string_view marker : broken_) std::erase(candidates, marker);
    const std::optional<MarkerScanner::Symbol> symbol = scanner_.next(candidates, is_last);
    if (!symbol) break;
    broken_.clear();
    if (!symbol->marker.empty()) {
      take_marker(symbol->marker, events);
    } else if (!take_byte(symbol->byte, events)) {
      fits = fits && !is_strict();
      scanner_.put_back({&symbol->byte, 1});
      return_to_content(events);
    }
  }
  return fits;
}

void CallReader::take_marker(std::string_view marker, Events& events) {
  if (place_ == Place::arguments) {
    Transcribed out;
    std::visit([&](auto& arguments) { arguments.take_marker(marker, out); }, arguments_);
    return pass_on(std::move(out), events);
  }
  const auto is_taken = [&](const Notation::Step& step) { return allows(step) && step.marker == marker; };
  place_ = std::ranges::find_if(notation_->steps, is_taken)->to;
  loose_bytes_ = is_blank_byte(marker.back()) ? 1 : 0;
  events.push_back({Event::Kind::markup, std::string(marker)});
  // What ends one message is spent, whatever follows it.
  if (!is_in_markup() || place_ == Place::message) events.push_back({Event::Kind::markup_is_spent});
  if (place_ == Place::arguments) begin_arguments(events);
}

bool CallReader::take_byte(char byte, Events& events) {
  switch (place_) {
    case Place::content:
      if (demand_ == Demand::call) return false;
      starts_line_ = byte == '\n' || (starts_line_ && is_blank_byte(byte));
      if (demand_ == Demand::call_or_value) place_ = Place::value;
      [[fallthrough]];
    case Place::value:
      events.push_back({Event::Kind::content, {byte}});
      return true;
    case Place::reasoning:
      events.push_back({Event::Kind::reasoning, {byte}});
      return true;
    case Place::arguments: {
      Transcribed out;
      if (!std::visit([&](auto& arguments) { return arguments.take_byte(byte, out); }, arguments_)) return false;
      pass_on(std::move(out), events);
      return true;
    }
    case Place::after_call:
      return demand_ == Demand::nothing && is_blank_byte(byte);
    default:
      if (!take_markup(byte)) return false;
      events.push_back({Event::Kind::markup, {byte}});
      return true;
  }
}

bool CallReader::take_markup(char byte) {
  constexpr std::uint8_t kLongestCallId = 32;
  const bool is_free = demand_ == Demand::nothing;
  if (place_ == Place::name) {
    if (name_.empty() && is_free && is_blank_byte(byte)) return true;
    name_ += byte;
    return tools_->has_name_starting(name_);
  }
  if (place_ == Place::call_id) {
    ++loose_bytes_;
    return loose_bytes_ <= kLongestCallId && std::isalnum(static_cast<unsigned char>(byte)) != 0;
  }
  if (is_free) return is_blank_byte(byte);
  ++loose_bytes_;
  return loose_bytes_ == 1 && is_blank_byte(byte) && byte == notation_->gap;
}

void CallReader::begin_arguments(Events& events) {
  const CallableTool& tool = *tools_->find(name_);
  name_.clear();
  is_held_ = tool.is_held;
  events.push_back({.kind = Event::Kind::call, .tool = &tool});
  switch (notation_->arguments) {
    case Notation::Arguments::json:
      arguments_ = JsonArguments(is_held_);
      break;
    case Notation::Arguments::xml:
      arguments_ = XmlArguments(tool);
      break;
    case Notation::Arguments::keywords:
      arguments_ = LiteralArguments(LiteralArguments::Form::keywords, is_held_, &tool);
      break;
    case Notation::Arguments::fenced:
      arguments_ = LiteralArguments(LiteralArguments::Form::fenced, is_held_, &tool);
      break;
  }
  Transcribed out;
  std::visit([&](const auto& arguments) { arguments.start(out); }, arguments_);
  pass_on(std::move(out), events);
}

void CallReader::pass_on(Transcribed out, Events& events) {
  if (!out.json.empty()) events.push_back({Event::Kind::arguments, std::move(out.json)});
  scanner_.put_back(out.unread);
  if (std::visit([](const auto& arguments) { return arguments.is_done(); }, arguments_)) end_call(events);
}

void CallReader::end_call(Events& events) {
  events.push_back({Event::Kind::end_of_call});
  arguments_ = JsonArguments();
  is_held_ = false;
  starts_line_ = true;
  place_ = Place::after_call;
}

// After a byte that does not belong where it came.
void CallReader::return_to_content(Events& events) {
  if (place_ == Place::arguments) {
    Transcribed out;
    std::visit([&](auto& arguments) { arguments.finish(out); }, arguments_);
    events.push_back({Event::Kind::arguments, std::move(out.json)});
    end_call(events);
  }
  events.push_back({Event::Kind::markup_is_text});
  name_.clear();
  loose_bytes_ = 0;
  demand_ = Demand::nothing;
  place_ = Place::content;
}

}  // namespace quire::text
