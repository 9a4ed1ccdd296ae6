#include <cstdlib>

#include "fuzz/target.h"
#include "server/wyoming/event.h"

namespace quire::fuzz {
namespace {

using server::wyoming::EventReader;
using server::wyoming::WyomingEvent;

struct ReadEvent {
  WyomingEvent event;
  std::string payload;
};

// All that was read, written again as events, with a mark if the stream was then refused.
std::string rewritten(std::string_view stream, std::size_t piece) {
  EventReader reader([](Bytes /*held*/) {});
  std::vector<ReadEvent> events;
  bool refused = false;
  try {
    for (std::size_t at = 0; at < stream.size(); at += piece) {
      reader.feed(stream.substr(at, piece));
      while (true) {
        if (reader.is_in_payload()) events.back().payload += reader.take_payload();
        const std::optional<WyomingEvent> event = reader.is_in_payload() ? std::nullopt : reader.next();
        if (!event) break;
        events.push_back({*event});
      }
    }
  } catch (const Error& error) {
    if (error.fault() == Fault::internal) throw;
    refused = true;
  }
  std::string text;
  for (const ReadEvent& read : events) text += event_bytes(read.event, read.payload);
  if (refused) text += '!';
  return text;
}

}  // namespace

std::vector<std::string> seeds() {
  return {"{\"type\": \"describe\", \"version\": \"1.11.0\"}\n{\"type\":\"ping\",\"data\":{\"text\":\"\\ud83d\"}}\r\n",
          "{\"type\":\"audio-chunk\",\"data\":{\"rate\":8000},\"data_length\":27,\"payload_length\":4}\n"
          "{\"width\": 2, \"channels\": 1}\n{}\n{\"type\":\"audio-stop\",\"data\":null,\"payload_length\":null}\n"};
}

// The events must not depend on how the stream is cut, and what is written of them must be read as the same.
void run(std::string_view input) {
  const std::string whole = rewritten(input, input.size() + 1);
  if (whole != rewritten(input, 1 + input.size() % 7)) std::abort();
  if (whole != rewritten(whole, whole.size() + 1)) std::abort();
}

}  // namespace quire::fuzz
