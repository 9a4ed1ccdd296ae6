#pragma once

#include <string>
#include <string_view>

namespace quire::tasks {

// What is read aloud of a chunk: one line, without Markdown marks, link targets or emoji. Empty when it has no words.
std::string speakable(std::string_view chunk);

}  // namespace quire::tasks
