#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "server/body/json.h"

// On the wire, an event is one line of JSON, then `data_length` bytes of JSON that are merged over the line's `data`,
// and then `payload_length` bytes of any kind.
namespace quire::server::wyoming {

struct WyomingEvent {
  std::string type;
  Json data = Json::object();
};

std::string event_bytes(const WyomingEvent& event, std::string_view payload = {});

// Reads the events of a stream that arrives in pieces of any size. A payload is handed on as it comes, so it takes no
// memory. Once it has thrown, the stream cannot be read any further.
class EventReader {
 public:
  // `hold` is told what the present event is about to take in all, and may throw to refuse that.
  explicit EventReader(std::function<void(Bytes)> hold) : hold_(std::move(hold)) {}

  void feed(std::string_view bytes);
  // Empty until the event's line and data are whole. The payload before it must have been taken.
  std::optional<WyomingEvent> next();

  bool is_in_payload() const { return !event_ && payload_left_ > 0; }
  // As much of the last event's payload as has arrived.
  std::string take_payload();

  Bytes unread_bytes() const { return buffer_.size() - start_; }
  bool is_between_events() const { return !event_ && payload_left_ == 0 && unread_bytes() == 0; }

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(start_); }
  bool read_line();
  Json parse(Bytes size, std::string_view part);

  const std::function<void(Bytes)> hold_;
  std::string buffer_;
  std::size_t start_ = 0;     // of what is unread
  std::size_t searched_ = 0;  // so many unread bytes hold no line end
  // From the end of its line to the end of its data.
  std::optional<WyomingEvent> event_;
  Bytes parsed_bytes_ = 0;  // that its JSON takes
  Bytes data_length_ = 0;
  Bytes payload_left_ = 0;
};

}  // namespace quire::server::wyoming
