#include "server/body/intake.h"

#include "base/ascii.h"
#include "server/limits.h"

namespace quire::server {

BodyIntake::BodyIntake(Body kind, const RequestHead& head, std::optional<Bytes> content_length, App& app)
    : limit_(kind == Body::form ? app.options.max_upload : kMaxJsonBytes), text_(app.ledger) {
  const std::string encoding = lower_case(head.header("content-encoding").value_or("identity"));
  if (encoding != "identity") {
    throw HttpError(415, fmt::format("the Content-Encoding '{}' is not supported: send the body as it is", encoding));
  }
  if (kind == Body::form) {
    upload_room_ = std::make_shared<SpoolRoom>(app.ledger);
    form_.emplace(head.header("content-type").value_or(""), std::bind_front(&SpoolRoom::grow, upload_room_));
  }
  check_size(content_length.value_or(0));
  if (upload_room_) upload_room_->check(content_length.value_or(0));
}

void BodyIntake::check_size(Bytes bytes) const {
  if (bytes <= limit_) return;
  fail(Fault::too_large, "the body is above the limit of {}{}", format_bytes(limit_),
       form_ ? ", which --max-upload sets" : " for JSON");
}

void BodyIntake::feed(std::string_view bytes) {
  received_ += bytes.size();
  check_size(received_);
  if (form_) {
    form_->feed(bytes);
  } else {
    text_.append(bytes);
  }
}

Form BodyIntake::form() const {
  if (!form_) fail(Fault::internal, "this route takes no form");
  Form form = form_->finish();
  for (Form::Upload& upload : form.uploads) {
    const auto owner =
        std::make_shared<std::pair<std::shared_ptr<SpoolRoom>, std::shared_ptr<File>>>(upload_room_, upload.file);
    upload.file = {owner, owner->second.get()};
  }
  return form;
}

}  // namespace quire::server
