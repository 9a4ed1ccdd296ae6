#include "tasks/tts/speakable.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

bool is_emoji_part(char32_t letter) {
  const int kind = utf8proc_get_property(static_cast<int>(letter))->boundclass;
  const bool is_skin_tone = letter >= 0x1F3FB && letter <= 0x1F3FF;
  return kind == UTF8PROC_BOUNDCLASS_EXTENDED_PICTOGRAPHIC || kind == UTF8PROC_BOUNDCLASS_REGIONAL_INDICATOR ||
         is_skin_tone || letter == 0xFE0E || letter == 0xFE0F || letter == 0x20E3;
}

// Drops what opens a heading, a quotation, a list item or a block of code.
std::u32string_view without_block_marks(std::u32string_view text) {
  while (true) {
    while (!text.empty() && (text::is_white_space(text[0]) || text[0] == U'>')) text.remove_prefix(1);
    if (text.starts_with(U"```") && text.find(U'`', text.find_first_not_of(U'`')) == std::u32string_view::npos)
      return {};
    const std::size_t marks = text.starts_with(U"[x]") ? 3 : text.find_first_not_of(U"#-+*•");
    if (marks == 0 || marks >= text.size() || !text::is_white_space(text[marks])) return text;
    text.remove_prefix(marks);
  }
}

// The length of the HTML tag that opens `text`, or 0. Only those that Markdown borrows count, so that List<int> is
// read.
std::size_t html_tag_length(std::u32string_view text) {
  constexpr std::array<std::u32string_view, 11> kTags{U"b", U"br",     U"code", U"del", U"em", U"i",
                                                      U"p", U"strong", U"sub",  U"sup", U"u"};
  const std::size_t close = text.starts_with(U'<') ? text.find(U'>') : text.npos;
  if (close == text.npos) return 0;
  std::u32string name(text.substr(1, close - 1));
  std::erase(name, U'/');
  if (name.ends_with(U' ')) name.pop_back();
  return std::ranges::count(kTags, name) > 0 ? close + 1 : 0;
}

// 2*3 and 2 * 3, as against *emphasis*.
bool is_multiplication(std::u32string_view text, std::size_t at) {
  if (at == 0 || at + 1 == text.size()) return false;
  const auto is_digit = [](char32_t letter) { return text::general_category(letter) == 'N'; };
  return (is_digit(text[at - 1]) && is_digit(text[at + 1])) || (text[at - 1] == U' ' && text[at + 1] == U' ');
}

// Square brackets and control characters must go in any case: espeak-ng takes them for phonemes and commands.
std::u32string without_inline_marks(std::u32string_view text) {
  std::u32string words;
  const auto add_space = [&] {
    if (!words.empty() && words.back() != U' ') words += U' ';
  };
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char32_t letter = text[at];
    const std::u32string_view rest = text.substr(at);
    if (rest.starts_with(U"](")) {
      const std::size_t close = rest.find(U')');
      at += close != rest.npos ? close : std::min(rest.find(U' '), rest.size()) - 1;
    } else if (rest.starts_with(U"[^") && rest.find(U']') < rest.find(U' ')) {
      at += rest.find(U']');
    } else if (const std::size_t length = html_tag_length(rest); length > 0) {
      at += length - 1;
      if (rest.starts_with(U"<br") || rest.starts_with(U"</p")) add_space();
    } else if (rest.starts_with(U"~~") || rest.starts_with(U"![")) {
      ++at;
    } else if (letter == U'*') {
      if (is_multiplication(text, at)) words += U'×';
    } else if (text::is_white_space(letter) || is_emoji_part(letter) ||
               std::u32string_view(U"_|[]\\").find(letter) != rest.npos) {
      add_space();
    } else if (letter != U'`' && text::general_category(letter) != 'C') {
      words += letter;
    }
  }
  if (words.ends_with(U' ')) words.pop_back();
  // A heading may close with hashes too.
  if (const std::size_t last = words.find_last_not_of(U'#'); last != words.npos && words[last] == U' ')
    words.resize(last);
  return words;
}

}  // namespace

std::string speakable(std::string_view chunk) {
  std::u32string letters = text::code_points_of(chunk);
  // Bytes that are not UTF-8 are left out, and so is the character that stands for them.
  std::erase(letters, U'\uFFFD');
  const std::u32string words = without_inline_marks(without_block_marks(letters));
  if (std::ranges::none_of(words, text::is_letter_or_digit)) return {};
  return text::utf8_of(words);
}

}  // namespace quire::tasks
