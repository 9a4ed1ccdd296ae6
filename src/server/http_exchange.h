#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/exchange.h"
#include "server/intake.h"
#include "server/log.h"
#include "server/reply_writer.h"

namespace quire::server {

// The meeting point of a connection, on the I/O thread, and a route, on any.
class HttpExchange final : public Exchange, public std::enable_shared_from_this<HttpExchange> {
 public:
  struct Upgrade {
    std::shared_ptr<WebSocketSession> session;
    WebSocketLimits limits;
  };
  struct Output {
    std::string bytes;
    bool last = false;
    bool keep_alive = false;  // with `last`
    std::optional<Upgrade> upgrade;
  };

  // `wake` asks the connection to call take_output() again. It is called from any thread, but never after detach().
  HttpExchange(App& app, RequestHead head, Framing framing, std::function<void()> wake);
  ~HttpExchange() override;

  // For the connection, in this order.

  // Checks all that the head decides. False when the request is already answered, and its body is not wanted.
  bool admit(std::optional<Bytes> content_length);
  void feed(std::string_view body_bytes);
  // Throws when the queue has filled since admit().
  void dispatch();
  Output take_output();
  // Writes the metrics and the log line, and abandons a reply that has not ended.
  void detach();

  void close_afterwards();
  // Ends the reply over the route's head, and cancels its work.
  void abort(const Error& error);
  bool ended() const;

  App& app() const override { return app_; }
  tasks::Service& service() const override { return *app_.service; }
  const RequestHead& head() const override { return head_; }
  const std::string& id() const override { return id_; }
  Json json() override;
  Form take_form() override { return body().take_form(); }
  std::shared_ptr<batch::Request> ticket() const override;
  void reserve(Bytes bytes) override;
  void keep_reserved(Bytes bytes) override { wanted_bytes_ = bytes; }
  void add_header(std::string name, std::string value) override;
  void reply(std::string_view content_type, std::string_view body, int status = 200) override;
  void begin(std::string_view content_type, Delivery delivery) override;
  void write(std::string_view bytes) override;
  void end() override;
  void fail(const Error& error) override;
  void upgrade(std::shared_ptr<WebSocketSession> session, WebSocketLimits limits) override;
  void when_drained(std::function<void()> then) override;
  void on_abandoned(std::function<void()> then) override;
  void set_model(const tasks::ServedModel& model) override;
  void count(const Usage& usage) override;
  void mark_output() override;

 private:
  using Clock = std::chrono::steady_clock;

  BodyIntake& body();
  void check_route();
  void post_handler();
  void run_handler();
  // Applies a change to a reply that is still open, and wakes the connection if it has something to send.
  void change_reply(const std::function<void()>& change);
  void end_with(const Error& error);
  void wake_locked();
  void abandon();
  // Once the route has ended its reply, the queue place and the memory share are free, however slow the client.
  void release();

  App& app_;
  const RequestHead head_;
  const std::string id_;
  const Clock::time_point arrival_ = Clock::now();
  const Route* const route_;

  // The I/O thread's until dispatch(), and then the handler's.
  std::unique_ptr<BodyIntake> body_;
  Bytes wanted_bytes_ = 0;

  mutable std::mutex mutex_;
  ReplyWriter reply_;
  std::function<void()> wake_;
  bool connection_waits_ = false;
  bool in_handler_ = false;
  bool released_ = false;
  bool abandoned_ = false;
  Bytes held_bytes_ = 0;
  std::shared_ptr<batch::Request> ticket_;
  std::optional<Upgrade> upgrade_;
  std::vector<std::function<void()>> on_drained_;
  std::vector<std::function<void()>> on_abandoned_;
  std::optional<int> model_;
  RequestRecord record_;
};

}  // namespace quire::server
