#pragma once

#include <string>
#include <string_view>

#include "server/body/spool.h"
#include "server/http/exchange.h"
#include "server/http/route.h"

namespace quire::server {

// How the request asked for its reply to be framed.
struct Framing {
  bool can_chunk = true;  // HTTP/1.1
  bool keep_alive = true;
  bool head_only = false;
};

// Turns one reply into the bytes for the wire. Not safe from several threads.
class ReplyWriter {
 public:
  ReplyWriter(Framing framing, const Dialect& dialect, const std::shared_ptr<Ledger>& ledger)
      : framing_(framing), dialect_(dialect), body_(ledger) {}

  void add_header(std::string_view name, std::string_view value);
  void close_afterwards() { framing_.keep_alive = false; }

  void begin(int status, std::string_view content_type, Exchange::Delivery delivery);
  void write(std::string_view bytes) { body_.append(bytes); }
  void end() { ended_ = true; }
  // Ends the reply in the clearest way that is still open: an error status, an error event or a broken connection.
  void fail(const Error& error);

  // Once nobody will take the rest.
  void discard() { body_.clear(); }

  int status() const { return status_; }
  bool ended() const { return ended_; }
  bool has_output() const;
  // The next bytes to send. Only when has_output().
  std::string take();
  bool all_taken() const { return all_taken_; }
  bool keeps_connection() const { return framing_.keep_alive; }

 private:
  bool streamed() const { return delivery_ != Exchange::Delivery::whole; }
  std::string take_head();
  void add_error_headers(int status);

  Framing framing_;
  const Dialect& dialect_;
  int status_ = 0;
  Exchange::Delivery delivery_ = Exchange::Delivery::whole;
  std::string content_type_;
  std::string headers_;  // whole lines
  Spool body_;
  bool head_taken_ = false;
  bool ended_ = false;
  bool broken_ = false;
  bool all_taken_ = false;
};

}  // namespace quire::server
