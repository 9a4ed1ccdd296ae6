#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "server/http/http.h"

namespace quire::server {

// Beast's parser for one request. Its calls consume from the front of `input`, and throw for malformed HTTP.
class RequestParser {
 public:
  RequestParser();
  ~RequestParser();

  // True once the head is whole.
  bool read_head(std::string& input);
  RequestHead take_head();
  bool is_http_11() const;
  bool keep_alive() const;
  std::optional<Bytes> content_length() const;

  void read_body(std::string& input, const std::function<void(std::string_view)>& sink);
  bool done() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

std::string_view reason_phrase(int status);

}  // namespace quire::server
