#include "runtime/text/resume_hints.h"

#include <algorithm>
#include <string>

#include "base/ascii.h"

namespace quire::runtime {
namespace {

// Enough to tell a message from the rest, and few enough that a search takes time in proportion to the prompt.
constexpr std::size_t kSoughtBytes = 64;

// Templates may trim a message.
std::string_view trimmed_content(const text::Message& message) {
  std::string_view content = message.content;
  content.remove_prefix(std::min(content.find_first_not_of(kWhitespace), content.size()));
  return content.substr(0, content.find_last_not_of(kWhitespace) + 1);
}

}  // namespace

// Each message is sought after the one before it. A wrong find only costs a later request some time.
std::vector<int> resume_hints_of(std::span<const text::Message> messages, std::span<const Token> prompt,
                                 const text::Tokenizer& tokenizer) {
  std::string spelled;
  std::vector<std::size_t> token_ends;
  for (const Token token : prompt) {
    spelled += tokenizer.bytes_of(token);
    token_ends.push_back(spelled.size());
  }
  std::vector<std::size_t> offsets;  // of the first user's message, and of both ends of the last
  std::size_t searched = 0;
  int misses_left = 8;  // each of which reads the rest of the prompt
  for (const text::Message& message : messages) {
    if (misses_left == 0) break;
    // The templates of some families move or rewrite the others.
    if (message.role != text::Role::user && message.role != text::Role::system) continue;
    const std::string_view content = trimmed_content(message);
    const std::size_t start = spelled.find(content.substr(0, kSoughtBytes), searched);
    if (start == std::string::npos) {
      --misses_left;
      continue;
    }
    searched = start + content.size();
    if (message.role == text::Role::user) offsets = {offsets.empty() ? start : offsets.front(), start, searched};
  }
  std::vector<int> positions;
  positions.reserve(offsets.size());
  for (const std::size_t offset : offsets)
    positions.push_back(static_cast<int>(std::ranges::upper_bound(token_ends, offset) - token_ends.begin()));
  return positions;
}

}  // namespace quire::runtime
