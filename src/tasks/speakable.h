#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quire::tasks {

// What is read aloud of a chunk: one line, without Markdown marks, link targets or emoji. Empty when it has no words.
std::string speakable(std::string_view chunk);

// The language that a text's script points to, such as "ja" for any kana or kanji. Empty for Latin letters or none.
std::optional<std::string> language_of_script(std::string_view text);

bool has_letters(std::string_view text);
bool is_letter_or_digit(char32_t letter);
bool is_blank(char32_t letter);

}  // namespace quire::tasks
