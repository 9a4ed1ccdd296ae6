#include "server/intake.h"

#include "base/ascii.h"
#include "server/access.h"
#include "server/limits.h"

namespace quire::server {
namespace {

bool path_matches(const Route& route, std::string_view path) {
  if (route.path.ends_with('*')) return path.starts_with(route.path.substr(0, route.path.size() - 1));
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path == route.path;
}

}  // namespace

const Route* find_route(const RequestHead& head) {
  const std::string_view method = head.method == "HEAD" ? std::string_view("GET") : head.method;
  for (const Route& route : routes()) {
    if (path_matches(route, head.path) && (route.method == method || is_preflight(head))) return &route;
  }
  return nullptr;
}

std::string allowed_methods(const RequestHead& head) {
  std::string methods;
  for (const Route& route : routes()) {
    if (path_matches(route, head.path)) methods += fmt::format("{}{}", methods.empty() ? "" : ", ", route.method);
  }
  return methods;
}

BodyIntake::BodyIntake(Body kind, const RequestHead& head, std::optional<Bytes> content_length, App& app)
    : limit_(kind == Body::form ? app.options.max_upload : kMaxJsonBytes), text_(app.spool_loans) {
  const std::string encoding = lower_case(head.header("content-encoding").value_or("identity"));
  if (encoding != "identity") {
    throw HttpError(415, fmt::format("the Content-Encoding '{}' is not supported: send the body as it is", encoding));
  }
  if (kind == Body::form) form_.emplace(head.header("content-type").value_or(""));
  check_size(content_length.value_or(0));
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

Form BodyIntake::take_form() {
  if (!form_) fail(Fault::internal, "this route takes no form");
  return form_->finish();
}

}  // namespace quire::server
