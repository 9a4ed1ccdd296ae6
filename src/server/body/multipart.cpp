#include "server/body/multipart.h"

#include <algorithm>
#include <map>

#include "base/ascii.h"
#include "base/error.h"
#include "server/limits.h"

namespace quire::server {
namespace {

constexpr std::size_t kMaxBoundaryBytes = 200;

// `kind; name=token; name="quoted \" text"`, with the kind and the names in lower case.
struct HeaderValue {
  std::string kind;
  std::map<std::string, std::string> parameters;

  explicit HeaderValue(std::string_view text) {
    kind = lower_case(take_until(text, ";"));
    while (!text.empty()) {
      text.remove_prefix(1);
      const std::string name = lower_case(take_until(text, "=;"));
      if (!text.starts_with('=')) continue;
      text = trim(text.substr(1));
      parameters.emplace(name, text.starts_with('"') ? take_quoted(text) : std::string(take_until(text, ";")));
      take_until(text, ";");
    }
  }

  static std::string_view take_until(std::string_view& text, std::string_view stops) {
    const std::string_view taken = text.substr(0, text.find_first_of(stops));
    text.remove_prefix(taken.size());
    return trim(taken);
  }

  // Browsers leave a backslash as it is, so it escapes only a quote or another backslash.
  static std::string take_quoted(std::string_view& text) {
    std::string value;
    std::size_t at = 1;
    for (; at < text.size() && text[at] != '"'; ++at) {
      if (text[at] == '\\' && at + 1 < text.size() && (text[at + 1] == '"' || text[at + 1] == '\\')) ++at;
      value += text[at];
    }
    text.remove_prefix(std::min(at + 1, text.size()));
    return value;
  }
};

}  // namespace

void refuse_form_field(std::string_view name, std::string_view complaint) {
  throw Error(Fault::invalid, fmt::format("'{}' {}", name, complaint), std::string(name));
}

std::optional<std::string> Form::value(std::string_view name) const {
  const std::vector<std::string> all = values(name);
  if (all.empty()) return std::nullopt;
  if (std::ranges::count(all, all.front()) != std::ssize(all)) {
    refuse_form_field(name, "was sent more than once, with different values");
  }
  return all.front();
}

std::vector<std::string> Form::values(std::string_view name) const {
  if (std::ranges::count(uploads, name, &Upload::name) > 0) refuse_form_field(name, "must be text, not an upload");
  std::vector<std::string> all;
  for (const Field& field : fields) {
    if (field.name == name) all.push_back(field.value);
  }
  return all;
}

const Form::Upload& Form::upload(std::string_view name) const {
  const auto found = std::ranges::find(uploads, name, &Upload::name);
  if (found != uploads.end()) return *found;
  if (values(name).empty()) refuse_form_field(name, "is required");
  refuse_form_field(name, fmt::format("held text and no upload; with curl, put @ before the path: -F {}=@PATH", name));
}

// The first delimiter need not follow a line break, so one is put before the body.
MultipartParser::MultipartParser(std::string_view content_type, Reserver before_storing)
    : before_storing_(std::move(before_storing)), pending_("\r\n") {
  HeaderValue type(content_type);
  if (type.kind != "multipart/form-data") {
    reject("the body must be multipart/form-data, but its Content-Type is '{}'", type.kind);
  }
  const std::string& boundary = type.parameters["boundary"];
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes) {
    reject("the Content-Type needs a boundary of 1 to {} bytes; let the HTTP library set that header",
           kMaxBoundaryBytes);
  }
  delimiter_ = "\r\n--" + boundary;
}

void MultipartParser::feed(std::string_view bytes) {
  pending_ += bytes;
  std::string_view rest = pending_;
  while (state_ == State::headers ? read_header(rest) : state_ != State::epilogue && read_content(rest)) {
  }
  pending_.erase(0, state_ == State::epilogue ? pending_.size() : pending_.size() - rest.size());
}

Form MultipartParser::finish() const {
  if (state_ == State::preamble) reject("the multipart body does not hold the boundary that its Content-Type names");
  if (state_ != State::epilogue) reject("the multipart body ends before its closing boundary");
  return form_;
}

bool MultipartParser::read_content(std::string_view& rest) {
  const std::size_t found = rest.find(delimiter_);
  const std::size_t settled =
      found != std::string_view::npos ? found : rest.size() - std::min(rest.size(), delimiter_.size() - 1);
  store(rest.substr(0, settled));
  rest.remove_prefix(settled);
  return found != std::string_view::npos && read_delimiter(rest);
}

bool MultipartParser::read_delimiter(std::string_view& rest) {
  constexpr std::size_t kMaxPadding = 256;
  std::string_view after = rest.substr(delimiter_.size());
  if (after.starts_with("--")) {
    state_ = State::epilogue;
    return true;
  }
  if (after == "-") return false;
  after.remove_prefix(std::min({after.find_first_not_of(" \t"), after.size(), kMaxPadding}));
  if (after.empty() || after == "\r") return false;
  if (after.starts_with("\r\n")) {
    rest = after.substr(2);
    part_ = {};
    state_ = State::headers;
  } else {
    // Only the start of a longer line.
    store(rest.substr(0, 2));
    rest.remove_prefix(2);
  }
  return true;
}

bool MultipartParser::read_header(std::string_view& rest) {
  const std::size_t end = rest.find("\r\n");
  if (part_.header_bytes + (end == std::string_view::npos ? rest.size() : end + 1) > kMaxPartHeaderBytes) {
    fail(Fault::too_large, "a form part's headers are above {}", format_bytes(kMaxPartHeaderBytes));
  }
  if (end == std::string_view::npos) return false;
  const std::string_view line = rest.substr(0, end);
  part_.header_bytes += end + 2;
  if (line.empty()) {
    // The line break stays: in a part with no content, it may be the start of the next delimiter.
    open_part();
    return true;
  }
  rest.remove_prefix(end + 2);
  if (line.front() == ' ' || line.front() == '\t') {
    if (part_.in_disposition) part_.disposition += line;
    return true;
  }
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos) reject("a form part has a header line with no colon");
  const std::string name = lower_case(trim(line.substr(0, colon)));
  const std::string_view value = line.substr(colon + 1);
  part_.in_disposition = name == "content-disposition";
  if (part_.in_disposition) part_.disposition = value;
  if (name == "content-type") part_.type = HeaderValue(value).kind;
  if (name == "content-transfer-encoding") {
    const std::string encoding = HeaderValue(value).kind;
    if (encoding != "binary" && encoding != "8bit" && encoding != "7bit") {
      reject("a form part has the Content-Transfer-Encoding '{}': send its bytes as they are", encoding);
    }
  }
  return true;
}

void MultipartParser::open_part() {
  if (form_.fields.size() + form_.uploads.size() == kMaxFormParts) {
    fail(Fault::too_large, "the form has more than {} parts", kMaxFormParts);
  }
  auto parameters = HeaderValue(part_.disposition).parameters;
  std::string name = parameters["name"];
  if (name.empty()) reject("a form part has no name in its Content-Disposition");
  if (name.ends_with("[]")) name.resize(name.size() - 2);
  count_text(name.size());

  const bool named_file = parameters.contains("filename") || parameters.contains("filename*");
  const bool binary_type = part_.type.starts_with("audio/") || part_.type.starts_with("video/") ||
                           (name == "file" && part_.type == "application/octet-stream");
  part_.is_upload = named_file || binary_type;
  state_ = State::content;
  if (!part_.is_upload) {
    form_.fields.push_back({std::move(name), {}});
    return;
  }
  if (form_.uploads.size() == kMaxFormFiles) refuse_form_field(name, "is a second upload: send one file per request");
  form_.uploads.push_back({std::move(name), std::make_shared<File>(File::temporary())});
}

void MultipartParser::store(std::string_view content) {
  if (state_ != State::content) return;
  const std::size_t skipped = std::min(part_.line_break_left, content.size());
  part_.line_break_left -= skipped;
  content.remove_prefix(skipped);
  if (part_.is_upload) {
    if (before_storing_) before_storing_(content.size());
    form_.uploads.back().file->append(content);
  } else {
    count_text(content.size());
    form_.fields.back().value += content;
  }
}

void MultipartParser::count_text(std::size_t bytes) {
  text_bytes_ += bytes;
  if (text_bytes_ > kMaxFormTextBytes) {
    fail(Fault::too_large, "the form's text fields are above {}; a file needs a filename in its Content-Disposition",
         format_bytes(kMaxFormTextBytes));
  }
}

}  // namespace quire::server
