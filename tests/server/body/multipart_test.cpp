#include "server/body/multipart.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "server/limits.h"
#include "support/errors.h"

namespace quire::server {
namespace {

using ::testing::ElementsAre;

constexpr const char* kFormType = "multipart/form-data; boundary=cut";

Form parse_form(std::string_view body, std::string_view type = kFormType, std::size_t piece = 1) {
  MultipartParser parser(type);
  for (std::size_t at = 0; at < body.size(); at += piece) parser.feed(body.substr(at, piece));
  return parser.finish();
}

std::string form_part(std::string_view parameters, std::string_view content) {
  return fmt::format("--cut\r\nContent-Disposition: form-data; {}\r\n\r\n{}\r\n", parameters, content);
}

std::string content_of(const Form::Upload& upload) {
  std::string bytes(upload.file->size(), '\0');
  upload.file->read_at(0, bytes.data(), bytes.size());
  return bytes;
}

RC_GTEST_PROP(Multipart, KeepsEveryByteHoweverTheBodyIsCut, ()) {
  const auto scraps = *rc::gen::container<std::vector<std::string>>(
      rc::gen::element<std::string>("\r", "\n", "\r\n", "-", "\r\n--cu", "\r\n--cutx", std::string(1, '\0'), "\xff"));
  const std::string content = fmt::format("{}", fmt::join(scraps, ""));
  const std::string body = form_part("name=a", content) + form_part("name=file; filename=f", content) + "--cut--";
  const Form form = parse_form(body, kFormType, *rc::gen::inRange<std::size_t>(1, 40));
  RC_ASSERT(form.value("a") == content);
  RC_ASSERT(content_of(form.upload("file")) == content);
}

TEST(Multipart, ReadsWhatDotNetSends) {
  const Form form = parse_form(
      "--a b\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Disposition: form-data; name=model\r\n\r\nm\r\n"
      "--a b\r\nContent-Disposition: form-data; name=file; filename=x.wav; "
      "filename*=utf-8''%E3%81%82.wav\r\n\r\nRIFF\r\n"
      "--a b--\r\n",
      "Multipart/Form-Data; charset=utf-8; BOUNDARY=\"a b\"");
  EXPECT_EQ(form.value("model"), "m");
  EXPECT_EQ(content_of(form.upload("file")), "RIFF");
}

TEST(Multipart, TakesAPreamblePaddingFoldedHeadersAndAnEmptyPart) {
  const Form form = parse_form(
      "hello\r\n--cut \t\r\ncontent-disposition: form-data;\r\n filename=\"a;name=\\\"b\"; NAME=\"file\"\r\n\r\nx\r\n"
      "--cut\r\nContent-Disposition: form-data; name=language\r\n\r\n--cut--bye");
  EXPECT_EQ(content_of(form.upload("file")), "x");
  EXPECT_EQ(form.value("language"), "");
}

TEST(Multipart, KeepsRepeatedFieldsWithOrWithoutBrackets) {
  const Form form = parse_form(form_part("name=\"kind[]\"", "word") + form_part("name=kind", "segment") + "--cut--");
  EXPECT_THAT(form.values("kind"), ElementsAre("word", "segment"));
  EXPECT_ERROR(form.value("kind"), "more than once");
}

TEST(Multipart, NamesWhatIsWrong) {
  const std::string file = form_part("name=file; filename=f", "x");
  EXPECT_ERROR(parse_form(form_part("name=file", "a.wav") + "--cut--").upload("file"), "held text and no upload");
  EXPECT_ERROR(parse_form("--cut--").upload("file"), "'file' is required");
  EXPECT_ERROR(parse_form(file), "ends before its closing boundary");
  EXPECT_ERROR(parse_form(file, "multipart/form-data; boundary=other"), "does not hold the boundary");
  EXPECT_ERROR(parse_form(file, "multipart/form-data"), "needs a boundary");
  EXPECT_ERROR(parse_form(file, "application/json"), "must be multipart/form-data");
  EXPECT_ERROR(parse_form(file + file), "one file per request");
  EXPECT_ERROR(parse_form(form_part("name=a\r\nContent-Transfer-Encoding: base64", "eA==")), "base64");
}

TEST(Multipart, BoundsWhatItHoldsInMemory) {
  EXPECT_ERROR(parse_form(form_part("name=a", std::string(kMaxFormTextBytes, 'x')) + "--cut--"), "text fields");
  EXPECT_ERROR(parse_form(form_part(std::string(kMaxPartHeaderBytes, 'x'), "")), "headers are above");
  std::string parts;
  for (std::size_t part = 0; part <= kMaxFormParts; ++part) parts += form_part("name=a", "");
  EXPECT_ERROR(parse_form(parts), "more than 64 parts");
}

}  // namespace
}  // namespace quire::server
