#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/http/call.h"
#include "server/http/exchange.h"
#include "server/http/inbox.h"
#include "server/http/reply_writer.h"
#include "server/http/route.h"
#include "server/ops/log.h"

namespace quire::server {

// The meeting point of a connection, on the I/O thread, and a route, on any.
class HttpExchange final : public Exchange, public std::enable_shared_from_this<HttpExchange> {
 public:
  struct Output {
    std::string bytes;
    bool last = false;
    bool keep_alive = false;  // with `last`
    std::shared_ptr<WebSocketSession> upgrade;
  };

  // `wake` asks the connection to call run_posted() and take_output(). It is called from any thread, but never after
  // detach().
  HttpExchange(App& app, RequestHead head, Framing framing, std::function<void()> wake);

  // For the connection, in this order.

  // Checks all that the head decides. False when the request is already answered, and its body is not wanted.
  bool admit(std::optional<Bytes> content_length);
  void feed(std::string_view body_bytes);
  // Throws when the queue has filled since admit().
  void dispatch();
  void run_posted() { inbox_.run_posted(); }
  Output take_output();
  // Writes the metrics and the log line, and abandons a reply that has not ended.
  void detach();

  void close_afterwards();
  // Ends the reply without waiting for the route, and cancels the route's work.
  void abort(const Error& error);
  bool ended() const;
  const Dialect& dialect() const { return route_ != nullptr ? *route_->dialect : *app_.router.fallback; }

  App& app() const override { return app_; }
  runtime::Service& service() const override { return *app_.service; }
  const RequestHead& head() const override { return head_; }
  const std::string& id() const override { return id_; }
  int tenant() const override { return tenant_; }
  std::shared_ptr<batch::Request> engine_request() const override;
  void post(std::function<void()> step) override;
  void add_header(std::string name, std::string value) override;
  void reply(std::string_view content_type, std::string_view body, int status = 200) override;
  void begin(std::string_view content_type, Delivery delivery) override;
  void write(std::string_view bytes) override;
  void end() override;
  void fail(const Error& error) override;
  void upgrade(std::shared_ptr<WebSocketSession> session) override;
  void when_drained(std::function<void()> then) override;
  void on_abandoned(std::function<void()> then) override;
  void set_model(const runtime::ServedModel& model) override;
  void count(const Usage& usage) override;
  void mark_output() override;

 private:
  using Clock = std::chrono::steady_clock;

  // What a request must have before it is prepared again: `bytes` of memory, or else the use of its model.
  struct Awaited {
    std::shared_ptr<runtime::ModelUse> use;
    std::optional<Bytes> bytes;
  };

  void check_route();
  void schedule();
  void prepare_and_start();
  std::optional<Awaited> try_to_start();
  void wait_for(const Awaited& awaited);
  std::shared_ptr<runtime::ModelUse> take_use();
  void stop_waiting();
  void guarded(const std::function<void()>& step);
  // Applies a change to a reply that is still open, and wakes the connection if it has something to send.
  void change_reply(const std::function<void()>& change);
  void end_with(const Error& error);
  void wake_locked();
  void abandon();
  // Once the route has ended its reply, the queue place and the lease are free, however slow the client.
  void release();
  void leave_queue();

  App& app_;
  const RequestHead head_;
  const std::string id_;
  const Clock::time_point arrival_ = Clock::now();
  const Route* const route_;
  int tenant_ = 0;  // constant once admitted

  // The I/O thread's until dispatch(), and then that of the worker that prepares.
  std::unique_ptr<BodyIntake> body_;
  Lease lease_;
  Inbox inbox_;

  mutable std::mutex mutex_;  // held while the reply's spool is written or read
  ReplyWriter reply_;
  bool connection_waits_ = false;
  bool waiting_ = false;
  bool preparing_ = false;
  bool released_ = false;
  bool abandoned_ = false;
  std::shared_ptr<batch::Request> engine_request_;
  std::shared_ptr<runtime::ModelUse> awaited_use_;
  std::shared_ptr<WebSocketSession> upgrade_;
  std::vector<std::function<void()>> on_drained_;
  std::vector<std::function<void()>> on_abandoned_;

  std::mutex record_mutex_;  // taken last
  std::optional<int> model_;
  RequestRecord record_;
};

}  // namespace quire::server
