#include "text/tokenizer/character_rules.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

// `add` is given each character, and appends what becomes of it.
template <typename Add>
std::string map_characters(std::string_view text, const Add& add) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    add(character.code, result);
    text.remove_prefix(character.size);
  }
  return result;
}

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_bert_control(char32_t code) {
  if (code < 0x7F) return code < ' ' && code != '\t' && code != '\n' && code != '\r';
  const utf8proc_category_t category = category_of(code);
  return code == U'\uFFFD' || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

// The blocks that the tokenizers library counts. It leaves out the start of extension E, and all later ones.
bool is_bert_ideograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                                       {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                                       {0x2F800, 0x2FA1F}};
  const auto holds = [code](const auto& block) { return code >= block.first && code <= block.second; };
  return code >= kBlocks[0].first && std::ranges::any_of(kBlocks, holds);
}

}  // namespace

std::string lowercased(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& out) {
    if (code < 0x80) {
      out += static_cast<char>(code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code);
    } else if (code == U'\u0130') {  // the only character whose lower case is two
      out += "i\u0307";
    } else {
      append_character(out, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
    }
  });
}

std::string without_combining_marks(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& out) {
    if (code < 0x80 || general_category(code) != 'M') append_character(out, code);
  });
}

std::string nmt_cleaned(std::string_view text) {
  constexpr std::u32string_view kSpaces = U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
  return map_characters(text, [&](char32_t code, std::string& out) {
    const bool is_control = (code > 0 && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F;
    if (kSpaces.find(code) != std::u32string_view::npos) {
      out += ' ';
    } else if (!is_control) {
      append_character(out, code);
    }
  });
}

std::string bert_cleaned(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& out) {
    if (!is_bert_control(code)) append_character(out, is_white_space(code) ? ' ' : code);
  });
}

std::string with_spaced_ideographs(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& out) {
    const bool spaced = is_bert_ideograph(code);
    if (spaced) out += ' ';
    append_character(out, code);
    if (spaced) out += ' ';
  });
}

std::string without_nonspacing_marks(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& out) {
    if (code < 0x80 || category_of(code) != UTF8PROC_CATEGORY_MN) append_character(out, code);
  });
}

}  // namespace quire::text
