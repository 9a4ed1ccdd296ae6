#pragma once

#include <string>
#include <string_view>

// The normalizers of tokenizer.json that look at one character at a time. Each takes and gives valid UTF-8.
namespace quire::text {

// Lowercase.
std::string lowercased(std::string_view text);
// StripAccents, which decomposes nothing.
std::string without_combining_marks(std::string_view text);
// Nmt: drops control characters, and makes spaces of line breaks and of invisible characters.
std::string nmt_cleaned(std::string_view text);

// BertNormalizer's clean_text: drops control characters, and makes a space of any white space.
std::string bert_cleaned(std::string_view text);
// Its handle_chinese_chars: makes each ideograph a word.
std::string with_spaced_ideographs(std::string_view text);
// Its strip_accents, which follows NFD.
std::string without_nonspacing_marks(std::string_view text);

}  // namespace quire::text
