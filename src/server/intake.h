#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/app.h"
#include "server/multipart.h"
#include "server/routes.h"
#include "server/spool.h"

namespace quire::server {

// The route for a request. HEAD finds a GET route, and OPTIONS any. Null if there is none.
const Route* find_route(const RequestHead& head);
// The methods that the request's path has, as in an Allow header.
std::string allowed_methods(const RequestHead& head);

// Takes in a request's body, within the limits of its kind.
class BodyIntake {
 public:
  // Refuses what the head already shows to be too large or unreadable.
  BodyIntake(Body kind, const RequestHead& head, std::optional<Bytes> content_length, App& app);

  void feed(std::string_view bytes);

  Bytes size() const { return received_; }
  std::string text() const { return text_.peek(received_); }
  Form take_form();

 private:
  void check_size(Bytes bytes) const;

  Bytes limit_;
  Bytes received_ = 0;
  Spool text_;
  std::optional<MultipartParser> form_;
};

}  // namespace quire::server
