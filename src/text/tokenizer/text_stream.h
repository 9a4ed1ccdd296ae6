#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace quire::text {

// Turns tokens into text as they come. Special tokens add nothing.
class TextStream {
 public:
  // `starts_text`: nothing precedes these tokens, so a decoder that drops a text's leading space does so.
  TextStream(Tokenizer tokenizer, bool starts_text);

  // The characters that are now whole, as valid UTF-8.
  std::string push(Token token);
  // U+FFFD for a character that was left unfinished.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  std::string unfinished_;  // the first bytes of a character
  bool drop_space_;
};

// Passes a text on as it comes, up to the first stop string.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);

  // The text that is now certain, with no part of a stop string. Empty once stopped. Valid UTF-8 stays valid.
  std::string push(std::string_view text);
  bool stopped() const { return found_.has_value(); }
  // The one that ended the text.
  const std::optional<std::string>& found() const { return found_; }
  // What was held back, when no more text will come.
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

  std::vector<Stop> stops_;
  std::string held_;  // may be the start of a stop string
  std::optional<std::string> found_;
};

}  // namespace quire::text
