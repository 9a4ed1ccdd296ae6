#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace quire::text {

// Turns tokens into text as they come, up to the first stop string. Special tokens add nothing.
class TextStream {
 public:
  // `starts_text`: nothing precedes these tokens, so a decoder that drops a text's leading space does so.
  TextStream(Tokenizer tokenizer, std::vector<std::string> stops, bool starts_text);

  // The text that is now certain: valid UTF-8, with no part of a stop string. Empty once stopped.
  std::string push(Token token);
  bool stopped() const { return stopped_; }
  // What was held back, when no more tokens will come.
  std::string finish();

 private:
  // Knuth-Morris-Pratt, so that a long stop string costs no more per byte than a short one.
  struct Stop {
    explicit Stop(std::string spelling);
    bool completed_by(char byte);

    std::string text;
    std::vector<std::size_t> fallback;  // [i]: the longest proper prefix that ends text[0..i]
    std::size_t matched = 0;
  };

  std::string release(std::string_view text);

  Tokenizer tokenizer_;
  std::vector<Stop> stops_;
  std::string unfinished_;  // the first bytes of a character
  std::string held_;        // may be the start of a stop string
  bool drop_space_;
  bool stopped_ = false;
};

}  // namespace quire::text
