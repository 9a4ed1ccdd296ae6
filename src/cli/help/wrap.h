#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/ascii.h"

namespace quire::cli {

// Lines of at most `width` bytes, but for a word that is longer.
inline std::vector<std::string> wrap_words(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string_view word : split_list(text, ' ')) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > width) {
      lines.emplace_back(word);
    } else {
      lines.back().append(" ").append(word);
    }
  }
  return lines;
}

}  // namespace quire::cli
