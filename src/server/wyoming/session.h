#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/executor.h"
#include "server/wyoming/recognition.h"
#include "server/wyoming/synthesis.h"

namespace quire::server::wyoming {

// Answers one client's events, in their order: once a request has all its input, the next event waits for its answer.
// Any error is sent as an event and ends the session, since some clients notice nothing but a closed connection.
//
// The public calls never wait, and are safe from any thread. All else runs on the workers, one step at a time.
class WyomingSession : public std::enable_shared_from_this<WyomingSession> {
 public:
  static std::shared_ptr<WyomingSession> open(App& app, std::shared_ptr<SessionLink> link);
  // For open() alone.
  WyomingSession(App& app, std::shared_ptr<SessionLink> link);

  // One of the pieces that SessionState asks for.
  void take_input(std::string piece);
  // The client will send no more. What it has asked for in full is still answered.
  void end_input();
  // Time has passed, or the link has emptied or been detached.
  void look_again();
  void abort(const Error& error);

 private:
  using Clock = std::chrono::steady_clock;

  struct Handler {
    std::string_view type;
    std::string_view route;  // in the log
    void (WyomingSession::*handle)(const Fields&);
  };
  static const Handler* handler_of(std::string_view type);

  void post(std::function<void()> step);
  void run(const std::function<void()>& step);
  void advance();
  bool read_on();
  bool awaits_answer() const;
  bool continues_a_request(const Handler& handler) const;
  void check_patience() const;
  void report();
  void end(const std::optional<Error>& error);

  void describe(const Fields& event);
  void ping(const Fields& event);
  void transcribe(const Fields& event);
  void start_audio(const Fields& event);
  void add_audio(const Fields& event);
  void stop_audio(const Fields& event);
  void synthesize(const Fields& event);
  void start_text(const Fields& event);
  void add_text(const Fields& event);
  void stop_text(const Fields& event);

  Recognition& recognition();
  Synthesis& streamed_synthesis();
  void check_is_serving() const;

  SessionContext context_;
  Strand strand_;
  Lease input_lease_;
  EventReader reader_;
  std::uint64_t pieces_taken_ = 0;
  bool input_has_ended_ = false;
  std::optional<WyomingEvent> next_event_;  // read, but waiting for the client to take earlier answers
  const Handler* handler_ = nullptr;        // of the last event, which its payload and its errors belong to
  bool is_servers_turn_ = false;
  Clock::time_point clients_turn_since_ = Clock::now();
  Clock::time_point without_request_at_;         // when last it had none
  std::optional<RecognitionSettings> settings_;  // for the next audio
  std::unique_ptr<Recognition> recognition_;
  std::shared_ptr<Synthesis> synthesis_;
  bool has_ended_ = false;
};

// How any error is told.
WyomingEvent error_event(const Error& error);

}  // namespace quire::server::wyoming
