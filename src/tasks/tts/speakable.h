#pragma once

#include <string>
#include <string_view>

namespace quire::tasks {

// What is read aloud of a chunk: one line, without Markdown marks, link targets or emoji. Empty when it has no words.
std::string speakable(std::string_view chunk);

bool is_letter_or_digit(char32_t letter);
bool is_blank(char32_t letter);

}  // namespace quire::tasks
