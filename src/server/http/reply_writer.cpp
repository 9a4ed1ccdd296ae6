#include "server/http/reply_writer.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "base/arithmetic.h"
#include "server/http/random_id.h"
#include "server/http/request_parser.h"

namespace quire::server {

void ReplyWriter::add_header(std::string_view name, std::string_view value) {
  std::string line = fmt::format("{}: {}", name, value);
  std::ranges::replace_if(
      line, [](unsigned char letter) { return letter < ' '; }, ' ');
  headers_ += line + "\r\n";
}

void ReplyWriter::begin(int status, std::string_view content_type, Exchange::Delivery delivery) {
  status_ = status;
  content_type_ = content_type;
  // HTTP/1.0 ends a body by closing the connection, so one that broke off would look whole.
  const bool could_mislead = delivery == Exchange::Delivery::chunked && !framing_.can_chunk;
  delivery_ = could_mislead ? Exchange::Delivery::whole : delivery;
}

void ReplyWriter::fail(const Error& error) {
  ended_ = true;
  try {
    if (!head_taken_ && (!streamed() || body_.size() == 0)) {
      body_.clear();
      begin(status_of(error), "application/json", Exchange::Delivery::whole);
      add_error_headers(status_);
      body_.append(dialect_.error_body(error));
      return;
    }
    if (delivery_ == Exchange::Delivery::events) {
      body_.append(dialect_.error_event(error));
      return;
    }
  } catch (const Error&) {
    body_.clear();  // the spools are full, so not even the error can wait there
  }
  broken_ = true;
  close_afterwards();
}

void ReplyWriter::add_error_headers(int status) {
  if (status == 401) add_header("WWW-Authenticate", "Bearer");
  if (status == 500) add_header("x-should-retry", "false");
  if (status == 429 || status == 503) {
    // The SDK obeys the delay exactly, so clients that were refused together would return together.
    const std::uint64_t milliseconds = 500 + random_bits() % 1000;
    add_header("retry-after-ms", std::to_string(milliseconds));
    add_header("Retry-After", std::to_string(divide_up(milliseconds, 1000)));
  }
}

bool ReplyWriter::has_output() const {
  if (all_taken_) return false;
  return ended_ || (streamed() && (!head_taken_ || body_.size() > 0));
}

std::string ReplyWriter::take() {
  constexpr Bytes kPieceBytes = 16 * kKiB;
  std::string wire = head_taken_ ? std::string() : take_head();
  if (framing_.head_only) body_.clear();
  const bool in_chunks = streamed() && framing_.can_chunk && !framing_.head_only;
  if (const std::string piece = body_.take(kPieceBytes); !piece.empty()) {
    wire += in_chunks ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : piece;
  }
  all_taken_ = ended_ && body_.size() == 0;
  if (all_taken_ && in_chunks && !broken_) wire += "0\r\n\r\n";
  return wire;
}

std::string ReplyWriter::take_head() {
  head_taken_ = true;
  add_header("Date", fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(std::time(nullptr))));
  if (!content_type_.empty()) add_header("Content-Type", content_type_);
  add_header("X-Content-Type-Options", "nosniff");
  if (streamed()) {
    add_header("Cache-Control", "no-cache");
    add_header("X-Accel-Buffering", "no");
    if (framing_.can_chunk) {
      add_header("Transfer-Encoding", "chunked");
    } else {
      close_afterwards();
    }
  } else if (status_ != 204) {
    add_header("Content-Length", std::to_string(body_.size()));
  }
  add_header("Connection", framing_.keep_alive ? "keep-alive" : "close");
  return fmt::format("HTTP/1.1 {} {}\r\n{}\r\n", status_, reason_phrase(status_), std::exchange(headers_, {}));
}

}  // namespace quire::server
