#include "server/http/request_parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/version.hpp>
#include <limits>

#include "base/ascii.h"
#include "server/http/target.h"
#include "server/limits.h"

namespace quire::server {

namespace http = boost::beast::http;

class RequestParser::Parser : public http::basic_parser<true> {
  using Text = boost::beast::string_view;
  using Status = boost::beast::error_code;

 public:
  Parser() {
    header_limit(kMaxHeaderBytes);
    body_limit(std::numeric_limits<std::uint64_t>::max());  // each route has its own
  }

  // False when it needs more input.
  bool step(std::string_view& input) {
    Status status;
    input.remove_prefix(put(boost::asio::buffer(input.data(), input.size()), status));
    if (status == http::error::header_limit || (status == http::error::need_more && input.size() >= kMaxHeaderBytes)) {
      throw HttpError(431, fmt::format("the request's headers are above {}", format_bytes(kMaxHeaderBytes)));
    }
    if (status && status != http::error::need_more) reject("the request is not valid HTTP/1.1: {}", status.message());
    return !status;
  }

  RequestHead head;
  int version = 0;
  const std::function<void(std::string_view)>* sink = nullptr;

 private:
  void on_request_impl(http::verb, Text method, Text request_target, int request_version, Status&) override {
    head.method = method;
    read_target(request_target, head);
    version = request_version;
  }

  void on_field_impl(http::field, Text name, Text value, Status&) override {
    if (is_header_done()) return;  // a trailer
    if (head.headers.size() == kMaxHeaderCount) {
      throw HttpError(431, fmt::format("the request has more than {} headers", kMaxHeaderCount));
    }
    head.headers.emplace_back(lower_case(name), value);
  }

#if BOOST_VERSION >= 109000
  // Older versions pass trailers to on_field_impl.
  void on_trailer_field_impl(http::field, Text, Text, Status&) override {}
#endif

  void on_header_impl(Status&) override {
    // Beast reads any other coding as no body at all, and the body would then pass for the next request.
    for (const auto& [name, value] : head.headers) {
      if (name == "transfer-encoding" && lower_case(value) != "chunked") {
        reject("the only Transfer-Encoding that is understood is 'chunked'");
      }
    }
  }

  std::size_t on_body_impl(Text bytes, Status&) override {
    (*sink)(bytes);
    return bytes.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, Text bytes, Status& status) override {
    return on_body_impl(bytes, status);
  }

  void on_response_impl(int, Text, int, Status&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Status&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Status&) override {}
  void on_finish_impl(Status&) override {}
};

RequestParser::RequestParser() : parser_(std::make_unique<Parser>()) {}
RequestParser::~RequestParser() = default;

bool RequestParser::read_head(std::string& input) {
  // Some clients end a body with a line break that its length does not count.
  if (!parser_->got_some()) input.erase(0, input.find_first_not_of("\r\n"));
  if (input.empty()) return false;
  if (!parser_->got_some() && input.front() == '\x16') reject("this port speaks HTTP, not HTTPS");
  std::string_view rest = input;
  parser_->step(rest);
  input.erase(0, input.size() - rest.size());
  return parser_->is_header_done();
}

RequestHead RequestParser::take_head() { return std::move(parser_->head); }
bool RequestParser::is_http_11() const { return parser_->version >= 11; }
bool RequestParser::keep_alive() const { return parser_->keep_alive(); }
bool RequestParser::done() const { return parser_->is_done(); }

std::optional<Bytes> RequestParser::content_length() const {
  const auto length = parser_->content_length();
  return length ? std::optional<Bytes>(*length) : std::nullopt;
}

void RequestParser::read_body(std::string& input, const std::function<void(std::string_view)>& sink) {
  parser_->sink = &sink;
  std::string_view rest = input;
  while (!rest.empty() && !done() && parser_->step(rest)) {
  }
  input.erase(0, input.size() - rest.size());
}

std::string_view reason_phrase(int status) { return http::obsolete_reason(http::int_to_status(status)); }

}  // namespace quire::server
