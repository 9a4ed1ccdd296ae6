#include "server/wyoming/event.h"

#include <algorithm>
#include <limits>

#include "server/body/fields.h"
#include "server/wyoming/limits.h"

namespace quire::server::wyoming {
namespace {

// A string that grows may take twice its size.
constexpr Bytes kBufferCopies = 2;
// The parser's two buffers, the strings of the tree, and a copy of one of them for whoever handles the event.
constexpr Bytes kParsingCopies = 4;

Bytes read_length(const Fields& line, std::string_view name, Bytes most) {
  const auto length = static_cast<Bytes>(line.integer(name, 0, std::numeric_limits<std::int64_t>::max()).value_or(0));
  if (length > most) fail(Fault::too_large, "'{}' is {}, and the limit is {}", name, length, format_bytes(most));
  return length;
}

}  // namespace

// The data goes after the line, since clients read lines of at most 64 KiB.
std::string event_bytes(const WyomingEvent& event, std::string_view payload) {
  Json line{{"type", event.type}};
  const std::string data = event.data.empty() ? "" : to_text(event.data);
  if (!data.empty()) line["data_length"] = data.size();
  if (!payload.empty()) line["payload_length"] = payload.size();
  return fmt::format("{}\n{}{}", to_text(line), data, payload);
}

void EventReader::feed(std::string_view bytes) {
  if (start_ > 0) {
    buffer_ = std::string(unread());
    buffer_.shrink_to_fit();
    start_ = 0;
  }
  hold_(parsed_bytes_ + kBufferCopies * (buffer_.size() + bytes.size()));
  buffer_ += bytes;
}

std::optional<WyomingEvent> EventReader::next() {
  if (!event_ && !read_line()) return std::nullopt;
  if (unread_bytes() < data_length_) return std::nullopt;
  if (data_length_ > 0) {
    Json data = parse(data_length_, "data");
    for (auto& [name, value] : data.get_ref<Json::object_t&>()) event_->data[name] = std::move(value);
  }
  return std::exchange(event_, std::nullopt);
}

std::string EventReader::take_payload() {
  std::string piece(unread().substr(0, payload_left_));
  start_ += piece.size();
  payload_left_ -= piece.size();
  return piece;
}

bool EventReader::read_line() {
  parsed_bytes_ = 0;
  start_ = std::min(buffer_.find_first_not_of(" \t\r\n", start_), buffer_.size());
  if (unread_bytes() == 0) return false;
  // So nothing is taken from the body of an HTTP request, which any web page can make a browser send here.
  if (unread().front() != '{') reject("this port takes Wyoming events, each of which starts with a JSON object");
  const std::size_t length = std::min(unread().find('\n', searched_), unread().size());
  if (length > kMaxLineBytes) fail(Fault::too_large, "an event's line is longer than {}", format_bytes(kMaxLineBytes));
  searched_ = length;
  if (length == unread_bytes()) return false;
  searched_ = 0;

  Json line = parse(length + 1, "line");
  const Fields fields(line);
  WyomingEvent event{.type = fields.required_text("type")};
  data_length_ = read_length(fields, "data_length", kMaxDataBytes);
  payload_left_ = read_length(fields, "payload_length", kMaxPayloadBytes);
  if (fields.object("data")) event.data = std::move(line["data"]);
  event_ = std::move(event);
  return true;
}

Json EventReader::parse(Bytes size, std::string_view part) try {
  const std::string_view text = unread().substr(0, size);
  start_ += size;
  parsed_bytes_ += kParsingCopies * size + measure_json(text);
  hold_(parsed_bytes_ + kBufferCopies * buffer_.size());
  return parse_request_json(text);
} catch (const Error& error) {
  fail(error.fault(), "cannot read an event's {}: {}", part, error.what());
}

}  // namespace quire::server::wyoming
