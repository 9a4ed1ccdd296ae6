#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace quire::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct RequestHead {
  std::string method;
  std::string path;  // this and the next are percent-decoded
  std::vector<std::pair<std::string, std::string>> query;
  Headers headers;  // names in lower case

  std::optional<std::string_view> header(std::string_view lower_case_name) const;
  std::optional<std::string> query_value(std::string_view name) const;
};

// A refusal whose status no Fault stands for, such as 401 or 405.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message, std::string code = {})
      : Error(Fault::invalid, message, {}, std::move(code)), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

int status_of(const Error& error);

// At most `most` bytes of `text`, and "..." if there were more.
std::string excerpt(std::string_view text, std::size_t most);

}  // namespace quire::server
