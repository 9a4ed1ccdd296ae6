#include "server/wyoming/event.h"

#include <algorithm>

#include "server/wyoming/limits.h"
#include "support/errors.h"

namespace quire::server::wyoming {
namespace {

// Each event as "TYPE DATA PAYLOAD".
std::vector<std::string> events_in(std::string_view stream, std::size_t piece, Bytes* most_held = nullptr) {
  EventReader reader([most_held](Bytes held) {
    if (most_held != nullptr) *most_held = std::max(*most_held, held);
  });
  std::vector<std::string> events;
  for (std::size_t at = 0; at < stream.size(); at += piece) {
    reader.feed(stream.substr(at, piece));
    while (true) {
      if (reader.is_in_payload()) events.back() += reader.take_payload();
      const std::optional<WyomingEvent> event = reader.is_in_payload() ? std::nullopt : reader.next();
      if (!event) break;
      events.push_back(fmt::format("{} {} ", event->type, event->data.dump()));
    }
  }
  return events;
}

TEST(WyomingEvents, DataIsMergedOverTheLinesHoweverTheStreamIsCut) {
  const std::string stream =
      R"({"type": "audio-chunk", "data": {"rate": 1, "width": 2}, "data_length": 11, "payload_length": 4})"
      "\n"
      R"({"rate": 8})"
      "{\n}\n"
      R"({"type": "describe", "data": null, "data_length": 0, "payload_length": null, "version": "1.11.0"})"
      "\r\n\n"
      R"({"type": "ping", "data": {"text": "a\nb"}})"
      "\n";
  for (std::size_t piece = 1; piece <= stream.size(); ++piece) {
    EXPECT_THAT(events_in(stream, piece), ::testing::ElementsAre("audio-chunk {\"rate\":8,\"width\":2} {\n}\n",
                                                                 "describe {} ", R"(ping {"text":"a\nb"} )"));
  }
}

TEST(WyomingEvents, AreWrittenWithTheirLengthsInBytes) {
  EXPECT_EQ(event_bytes({"audio-stop"}), "{\"type\":\"audio-stop\"}\n");
  EXPECT_EQ(event_bytes({"pong", {{"text", "é"}}}, "abc"),
            "{\"type\":\"pong\",\"data_length\":13,\"payload_length\":3}\n{\"text\":\"é\"}abc");
}

TEST(WyomingEvents, AMalformedOneIsRefusedWithTheCause) {
  const std::pair<std::string_view, std::string_view> cases[]{
      {"P", "starts with a JSON object"},
      {"{\"type\":\n", "cannot read an event's line"},
      {"{}\n", "'type' is required"},
      {"{\"type\":1}\n", "'type' must be a string"},
      {"{\"type\":\"a\",\"data\":[]}\n", "'data' must be an object"},
      {"{\"type\":\"a\",\"data_length\":-1}\n", "'data_length' must be an integer"},
      {"{\"type\":\"a\",\"payload_length\":\"1\"}\n", "'payload_length' must be an integer"},
      {"{\"type\":\"a\",\"data_length\":2}\n[]", "cannot read an event's data"},
      {"{\"type\":\"a\",\"data_length\":262145}\n", "'data_length' is 262145, and the limit is 256"},
      {"{\"type\":\"a\",\"payload_length\":67108865}\n", "'payload_length' is 67108865, and the limit is 64"},
  };
  for (const auto& bad : cases) EXPECT_ERROR(events_in(bad.first, 3), bad.second);
}

TEST(WyomingEvents, ALineIsRefusedAtItsLimitBeforeItEnds) {
  std::string line = R"({"type":"a"})";
  line.resize(kMaxLineBytes, ' ');
  EXPECT_EQ(events_in(line + "\n", 8192).size(), 1);
  EXPECT_ERROR(events_in(line + " ", 8192), "line is longer than");
}

TEST(WyomingEvents, MemoryIsAskedForJsonAndNotForAPayload) {
  Bytes held = 0;
  events_in(event_bytes({"a"}, std::string(kMiB, 'x')), 1024, &held);
  EXPECT_LT(held, 8 * kKiB);
  const std::vector<Json> many(10'000, Json::array());
  events_in(event_bytes({"a", {{"many", many}}}), 1024, &held);
  EXPECT_GT(held, many.size() * (sizeof(Json) + sizeof(Json::array_t)));
}

}  // namespace
}  // namespace quire::server::wyoming
