#include <cstdlib>

#include "fuzz/target.h"
#include "server/body/multipart.h"

namespace quire::fuzz {
namespace {

// The form as text, or nothing when it is refused.
std::optional<std::string> parse_in_pieces(std::string_view type, std::string_view body, std::size_t piece) {
  try {
    server::MultipartParser parser(type);
    for (std::size_t at = 0; at < body.size(); at += piece) parser.feed(body.substr(at, piece));
    const server::Form form = parser.finish();
    std::string text;
    for (const auto& field : form.fields) text += fmt::format("{}={};", field.name, field.value);
    for (const auto& upload : form.uploads) {
      std::string content(upload.file->size(), '\0');
      upload.file->read_at(0, content.data(), content.size());
      text += fmt::format("{}:{};", upload.name, content);
    }
    return text;
  } catch (const Error& error) {
    if (error.fault() == Fault::internal) throw;
    return std::nullopt;
  }
}

}  // namespace

std::vector<std::string> seeds() {
  return {
      "multipart/form-data; boundary=b\n--b\r\nContent-Disposition: form-data; name=\"a[]\"\r\n\r\n1\r\n--b \r\n"
      "Content-Disposition: form-data; name=file; filename=\"x\\\".wav\"\r\nContent-Type: "
      "audio/wav\r\n\r\nRIFF\r\n--b--",
      "Multipart/Form-Data; charset=utf-8; boundary=\"x y\"\nhi\r\n--x y\r\ncontent-disposition: form-data;\r\n "
      "name=f; "
      "filename*=utf-8''%E3%81%82\r\nContent-Transfer-Encoding: binary\r\n\r\n\r\n--x y--\r\nbye"};
}

// The first line is the Content-Type. The result must not depend on how the body is cut.
void run(std::string_view input) {
  const std::string_view type = input.substr(0, input.find('\n'));
  const std::string_view body = input.substr(std::min(type.size() + 1, input.size()));
  if (parse_in_pieces(type, body, body.size() + 1) != parse_in_pieces(type, body, 1 + input.size() % 7)) std::abort();
}

}  // namespace quire::fuzz
