#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/reserver.h"

namespace quire::server {

struct Form {
  struct Field {
    std::string name;
    std::string value;
  };
  struct Upload {
    std::string name;
    std::shared_ptr<File> file;  // unlinked, on disk
  };
  // In the order sent. A name's trailing "[]" is dropped.
  std::vector<Field> fields;
  std::vector<Upload> uploads;

  // Refuses a field that was sent twice with different values.
  std::optional<std::string> value(std::string_view name) const;
  std::vector<std::string> values(std::string_view name) const;
  // Refuses a form that lacks it, or that has text in its place.
  const Upload& upload(std::string_view name) const;
};

// "'NAME' COMPLAINT"
[[noreturn]] void refuse_form_field(std::string_view name, std::string_view complaint);

// Reads multipart/form-data in pieces of any size, in bounded memory.
class MultipartParser {
 public:
  // `before_storing` is told of each piece of an upload before it is written.
  explicit MultipartParser(std::string_view content_type, Reserver before_storing = {});
  void feed(std::string_view bytes);
  Form finish() const;

 private:
  enum class State { preamble, headers, content, epilogue };

  // Each consumes from the front of `rest`, and returns false when it needs more bytes.
  bool read_content(std::string_view& rest);
  bool read_delimiter(std::string_view& rest);
  bool read_header(std::string_view& rest);

  void open_part();
  void store(std::string_view content);
  void count_text(std::size_t bytes);

  Reserver before_storing_;
  std::string delimiter_;  // CRLF "--" boundary
  std::string pending_;
  State state_ = State::preamble;
  Form form_;
  std::size_t text_bytes_ = 0;

  struct Part {
    std::string disposition;
    std::string type;
    std::size_t header_bytes = 0;
    bool in_disposition = false;  // the last header line, which a folded line continues
    bool is_upload = false;
    std::size_t line_break_left = 2;  // of the blank line before the content
  } part_;
};

}  // namespace quire::server
