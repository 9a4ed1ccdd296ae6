#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quire::tasks {

// Part of a sentence that one voice can read.
struct LanguageRun {
  std::string text;
  std::string language;  // "ja", or a code of espeak-ng's
};

// A voice reads only its own script: it spells any other letter by letter, or leaves it out. This cuts the sentences
// of one text where the script changes, and gives each part a language that is written in it.
class LanguageRunSplitter {
 public:
  // `language` is what the text is known to be in, or empty. It is taken for the scripts that it is written in.
  // `han_language` is what evident_han_language() found in the whole text, or empty.
  LanguageRunSplitter(std::string language, std::string han_language, bool has_japanese_voice)
      : language_(std::move(language)),
        has_japanese_voice_(has_japanese_voice),
        earlier_han_language_(std::move(han_language)) {}

  // Empty when there is nothing to read. Throws `invalid` for a script that no voice reads.
  std::vector<LanguageRun> split(std::string_view sentence);

 private:
  std::string language_of_han(std::string_view han);

  std::string language_;
  bool has_japanese_voice_;
  std::string earlier_han_language_;  // of the last sentence that left no doubt
  std::string earlier_language_;      // in which a bare number is read
};

// "ja" or "zh" when the text shows which of them its Han characters are in.
std::optional<std::string> evident_han_language(std::string_view text);

}  // namespace quire::tasks
