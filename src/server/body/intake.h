#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/app.h"
#include "server/body/multipart.h"
#include "server/body/spool.h"
#include "server/http/route.h"

namespace quire::server {

// Takes in a request's body, within the limits of its kind.
class BodyIntake {
 public:
  // Refuses what the head already shows to be too large or unreadable.
  BodyIntake(Body kind, const RequestHead& head, std::optional<Bytes> content_length, App& app);

  void feed(std::string_view bytes);

  Bytes size() const { return received_; }
  std::string text() const { return text_.peek(received_); }
  // Its upload keeps its room among the spools for as long as the file is open.
  Form form() const;

 private:
  void check_size(Bytes bytes) const;

  Bytes limit_;
  Bytes received_ = 0;
  Spool text_;
  std::shared_ptr<SpoolRoom> upload_room_;
  std::optional<MultipartParser> form_;
};

}  // namespace quire::server
