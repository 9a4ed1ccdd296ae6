#pragma once

#include <optional>
#include <string>
#include <string_view>

// The scripts that the synthesisers read, and the languages that are written in each. A language is a lower-case code,
// with or without a region.
namespace quire::tasks {

enum class Script {
  none,        // not a letter
  unreadable,  // a letter of any script that is not listed here
  latin,
  greek,
  cyrillic,
  armenian,
  hebrew,
  arabic,
  devanagari,
  bengali,
  gurmukhi,
  gujarati,
  oriya,
  tamil,
  telugu,
  kannada,
  malayalam,
  sinhala,
  thai,
  myanmar,
  georgian,
  ethiopic,
  hangul,
  kana,
  han,
};

// For a character in its plain form: not full-width, half-width or mathematical.
Script script_of(char32_t letter);

// The language in which to read `letters`: `known` if it is written in this script, else the one that the letters
// point to. Not for kana or Han.
std::string voice_for_script(Script script, std::u32string_view letters, const std::string& known);

// The voice that reads Han characters in `language`, if that is a kind of Chinese.
std::optional<std::string> chinese_voice(std::string_view language);

// The voice for a text of digits alone.
std::string voice_for_numbers(const std::string& known);

}  // namespace quire::tasks
