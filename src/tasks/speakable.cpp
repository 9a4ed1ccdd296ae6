#include "tasks/speakable.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "text/utf8.h"

namespace quire::tasks {
namespace {

// Bytes that are not UTF-8 are left out, and so is the character that stands for them.
std::u32string letters_of(std::string_view rest) {
  std::u32string letters;
  while (!rest.empty()) {
    const auto [letter, size] = text::first_character(rest);
    if (letter != U'\uFFFD') letters.push_back(letter);
    rest.remove_prefix(size);
  }
  return letters;
}

char general_category(char32_t letter) { return utf8proc_category_string(static_cast<int>(letter))[0]; }

bool is_emoji_part(char32_t letter) {
  const int kind = utf8proc_get_property(static_cast<int>(letter))->boundclass;
  const bool is_skin_tone = letter >= 0x1F3FB && letter <= 0x1F3FF;
  return kind == UTF8PROC_BOUNDCLASS_EXTENDED_PICTOGRAPHIC || kind == UTF8PROC_BOUNDCLASS_REGIONAL_INDICATOR ||
         is_skin_tone || letter == 0xFE0E || letter == 0xFE0F || letter == 0x20E3;
}

// Drops what opens a heading, a quotation, a list item or a block of code.
std::u32string_view without_block_marks(std::u32string_view text) {
  while (true) {
    while (!text.empty() && (is_blank(text[0]) || text[0] == U'>')) text.remove_prefix(1);
    if (text.starts_with(U"```") && text.find(U'`', text.find_first_not_of(U'`')) == std::u32string_view::npos)
      return {};
    const std::size_t marks = text.starts_with(U"[x]") ? 3 : text.find_first_not_of(U"#-+*•");
    if (marks == 0 || marks >= text.size() || !is_blank(text[marks])) return text;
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
  const auto is_digit = [](char32_t letter) { return general_category(letter) == 'N'; };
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
    } else if (is_blank(letter) || is_emoji_part(letter) || std::u32string_view(U"_|[]\\").find(letter) != rest.npos) {
      add_space();
    } else if (letter != U'`' && general_category(letter) != 'C') {
      words += letter;
    }
  }
  if (words.ends_with(U' ')) words.pop_back();
  // A heading may close with hashes too.
  if (const std::size_t last = words.find_last_not_of(U'#'); last != words.npos && words[last] == U' ')
    words.resize(last);
  return words;
}

struct Script {
  char32_t first;
  char32_t last;
  std::string_view language;
};

// Japanese comes first, so that it wins in mixed text.
constexpr std::array<Script, 14> kScripts{{
    {0x3041, 0x30FF, "ja"},
    {0x3400, 0x9FFF, "ja"},
    {0xF900, 0xFAFF, "ja"},
    {0xFF66, 0xFF9D, "ja"},
    {0x20000, 0x323AF, "ja"},
    {0xAC00, 0xD7A3, "ko"},
    {0x0400, 0x04FF, "ru"},
    {0x0386, 0x03CE, "el"},
    {0x05D0, 0x05EA, "he"},
    {0x0620, 0x064A, "ar"},
    {0x0904, 0x0939, "hi"},
    {0x0985, 0x09B9, "bn"},
    {0x0B85, 0x0BB9, "ta"},
    {0x0E01, 0x0E2E, "th"},
}};

}  // namespace

bool is_letter_or_digit(char32_t letter) { return general_category(letter) == 'L' || general_category(letter) == 'N'; }

bool is_blank(char32_t letter) { return (letter >= U'\t' && letter <= U'\r') || general_category(letter) == 'Z'; }

bool has_letters(std::string_view text) {
  return std::ranges::any_of(letters_of(text), [](char32_t letter) { return general_category(letter) == 'L'; });
}

std::string speakable(std::string_view chunk) {
  const std::u32string letters = letters_of(chunk);
  const std::u32string words = without_inline_marks(without_block_marks(letters));
  if (std::ranges::none_of(words, is_letter_or_digit)) return {};
  std::string line;
  for (const char32_t letter : words) text::append_character(line, letter);
  return line;
}

std::optional<std::string> language_of_script(std::string_view text) {
  std::u32string letters = letters_of(text);
  std::erase_if(letters, [](char32_t letter) { return general_category(letter) != 'L'; });
  for (const Script& script : kScripts) {
    const auto count =
        std::ranges::count_if(letters, [&](char32_t one) { return one >= script.first && one <= script.last; });
    // espeak-ng cannot read kanji at all, while a π among English words changes nothing.
    if (script.language == "ja" ? count > 0 : 2 * count > std::ssize(letters)) return std::string(script.language);
  }
  return std::nullopt;
}

}  // namespace quire::tasks
