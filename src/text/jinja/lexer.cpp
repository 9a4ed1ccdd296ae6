#include "text/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/utf8.h"

namespace quire::text::jinja {
namespace {

bool is_decimal(char letter) { return letter >= '0' && letter <= '9'; }
bool is_name_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() && {
    while (at_ < source_.size()) {
      std::size_t tag = at_;
      while ((tag = source_.find('{', tag)) != kAbsent && !is_tag_at(tag)) ++tag;
      read_text(std::min(tag, source_.size()));
      if (tag != kAbsent) read_tag();
    }
    add(Kind::end, "the end of the template");
    return std::move(lexemes_);
  }

 private:
  using Kind = Lexeme::Kind;
  static constexpr std::size_t kAbsent = std::string_view::npos;

  char letter_at(std::size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  bool is_tag_at(std::size_t at) const { return std::string_view("{%#").find(letter_at(at + 1)) != kAbsent; }
  std::string_view rest() const { return source_.substr(at_); }
  void add(Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }
  [[noreturn]] void refuse(std::string_view problem) const { reject("line {}: {}", line_, problem); }

  std::string_view take(std::size_t count) {
    const std::string_view taken = source_.substr(at_, count);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    at_ += taken.size();
    return taken;
  }
  void skip_space() { take(rest().size() - strip(rest(), true, false).size()); }

  // Up to the tag at `end`, without the white space that the tag removes.
  void read_text(std::size_t end) {
    const bool starts_line = at_ == 0 || source_[at_ - 1] == '\n';
    std::string_view text = take(end - at_);
    if (letter_at(end + 2) == '-') {
      text = strip(text, false, true);
    } else if (end < source_.size() && letter_at(end + 1) != '{' && letter_at(end + 2) != '+') {
      const std::size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && strip(text.substr(line), true, false).empty()) text = text.substr(0, line);
    }
    if (!text.empty()) add(Kind::text, text);
  }

  void trim_after_tag(char sign, bool is_block) {
    if (sign == '-') {
      skip_space();
    } else if (sign != '+' && is_block && rest().starts_with('\n')) {
      take(1);
    }
  }

  void read_tag() {
    const char opener = take(2).back();
    if (letter_at(at_) == '-' || letter_at(at_) == '+') take(1);
    if (opener == '#') {
      const std::size_t end = rest().find("#}");
      if (end == kAbsent) refuse("a comment is not closed");
      const char sign = end > 0 ? rest()[end - 1] : ' ';
      take(end + 2);
      return trim_after_tag(sign, /*is_block=*/true);
    }
    const std::size_t first = lexemes_.size();
    add(opener == '{' ? Kind::print_start : Kind::block_start, "");
    const char sign = read_code(opener == '{' ? "}}" : "%}");
    const bool is_raw = opener == '%' && lexemes_.size() == first + 3 && lexemes_[first + 1].text == "raw";
    trim_after_tag(sign, opener == '%' && !is_raw);
    if (is_raw) read_raw();
  }

  void read_raw() {
    for (std::size_t tag = at_; (tag = source_.find("{%", tag)) != kAbsent; tag += 2) {
      const std::size_t word = source_.find_first_not_of("-+ \t\n", tag + 2);
      if (word != kAbsent && source_.substr(word).starts_with("endraw")) return read_text(tag);
    }
    refuse("'raw' is not closed");
  }

  // Returns the sign before the closer.
  char read_code(std::string_view closer) {
    for (int open_braces = 0;;) {
      skip_space();
      if (rest().empty()) refuse("a tag is not closed");
      const char letter = source_[at_];
      const std::size_t signs = letter == '-' || (letter == '+' && closer == "%}") ? 1 : 0;
      if (open_braces <= 0 && rest().substr(signs).starts_with(closer)) {
        add(Kind::tag_end, take(signs + 2));
        return letter;
      }
      open_braces += (letter == '{') - (letter == '}');
      if (letter == '"' || letter == '\'') {
        read_string();
      } else if (is_decimal(letter)) {
        read_number();
      } else if (is_name_letter(letter)) {
        add(Kind::name, take(std::ranges::find_if_not(rest(), is_name_letter) - rest().begin()));
      } else {
        constexpr std::string_view kPairs[] = {"==", "!=", "<=", ">=", "//", "**"};
        add(Kind::symbol, take(std::ranges::count(kPairs, rest().substr(0, 2)) > 0 ? 2 : first_character(rest()).size));
      }
    }
  }

  void read_number() {
    const auto after_digits = [this](std::size_t at) {
      while (is_decimal(letter_at(at)) || letter_at(at) == '_') ++at;
      return at;
    };
    const std::size_t whole_end = after_digits(at_);
    std::size_t end = whole_end;
    if (source_[at_ - 1] != '.') {  // items.0.1 is two subscripts
      if (letter_at(end) == '.' && is_decimal(letter_at(end + 1))) end = after_digits(end + 1);
      const std::size_t exponent = end + (letter_at(end + 1) == '-' || letter_at(end + 1) == '+' ? 2 : 1);
      if ((letter_at(end) | 0x20) == 'e' && is_decimal(letter_at(exponent))) end = after_digits(exponent);
    }
    add(end == whole_end ? Kind::integer : Kind::real, replace_all(take(end - at_), "_", ""));
  }

  void read_string() {
    const char quote = take(1).front();
    std::string text;
    while (true) {
      if (rest().empty()) refuse("a string is not closed");
      const char letter = take(1).front();
      if (letter == quote) return add(Kind::string, text);
      if (letter == '\\' && !rest().empty()) {
        read_escape(text);
      } else {
        text += letter;
      }
    }
  }

  void read_escape(std::string& text) {
    const char letter = source_[at_];
    if (const std::size_t simple = std::string_view("\\'\"abfnrtv").find(letter); simple != kAbsent) {
      text += "\\'\"\a\b\f\n\r\t\v"[simple];
      take(1);
    } else if (letter == '\n') {
      take(1);
    } else if (letter == 'x' || letter == 'u' || letter == 'U' || (letter >= '0' && letter <= '7')) {
      const bool is_octal = is_decimal(letter);
      if (!is_octal) take(1);
      const std::size_t width = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      const std::string_view digits = rest().substr(0, width);
      std::uint32_t code = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
      const bool is_short = take(end - digits.data()).size() < width && !is_octal;
      if (is_short || !is_scalar_value(code)) refuse("a string has a bad escape");
      append_character(text, code);
    } else {
      text += '\\';
    }
  }

  std::string_view source_;
  std::size_t at_ = 0;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace quire::text::jinja
