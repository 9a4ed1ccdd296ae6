#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quire::tasks {

// The longest chunk. A digit, a symbol or a character of Chinese, Japanese or Korean counts three, as it takes longer
// to say.
inline constexpr int kLongestChunk = 240;

// Cuts growing text into chunks that can be spoken alone. They join to exactly the text, and do not depend on how it
// was divided among calls.
class SentenceSplitter {
 public:
  // With `opens_early`, the first chunk may end after a clause, so that it can be spoken sooner.
  explicit SentenceSplitter(int longest = kLongestChunk, bool opens_early = false)
      : longest_(longest), opens_early_(opens_early) {}

  // The chunks that are now known to be finished.
  std::vector<std::string> add(std::string_view text);
  // The rest: at least one chunk, the last of which may be empty.
  std::vector<std::string> finish();

 private:
  std::vector<std::string> take_chunks(bool complete);

  int longest_;
  bool opens_early_;
  std::string pending_;
};

}  // namespace quire::tasks
