#include "tasks/tts/language_runs.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "audio/tts/synthesiser.h"
#include "base/error.h"
#include "tasks/tts/scripts.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// Japanese seldom goes further than this without a kana.
constexpr std::size_t kLongestKanjiCompound = 4;

bool is_number_sign(char32_t letter) { return text::general_category(letter) == 'N'; }

// Unicode keeps each script's digits in a row, from zero to nine.
char ascii_digit(char32_t digit) {
  int before = 0;
  while (text::is_decimal_digit(digit - before - 1)) ++before;
  return static_cast<char>('0' + before % 10);
}

// espeak-ng passes over ３, ٣ and ①, and reads ｆ and 𝐛 as their code points. It does read º, ² and ⅓, which would
// lose their meaning in plain form.
std::u32string in_plain_forms(std::string_view sentence) {
  std::string plain;
  for (const char32_t letter : text::code_points_of(sentence)) {
    const char kind = text::general_category(letter);
    const bool is_fraction = letter >= U'⅐' && letter <= U'⅟';
    if (text::is_decimal_digit(letter)) {
      plain += ascii_digit(letter);
    } else if ((kind == 'L' || kind == 'N') && letter >= U'℀' && !is_fraction) {
      plain += text::normalised(text::utf8_of({&letter, 1}), text::kNfkc);
    } else {
      text::append_character(plain, letter);
    }
  }
  return text::code_points_of(text::normalised(plain, text::kNfc));
}

std::string letters_in(Script script, std::u32string letters) {
  std::erase_if(letters, [&](char32_t letter) { return script_of(letter) != script; });
  return text::utf8_of(letters);
}

// A national character set lists the Han characters that its language uses.
bool fits_charset(std::string_view han, const char* charset) {
  iconv_t converter = iconv_open(charset, "UTF-8");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) fail(Fault::internal, "iconv does not know {}", charset);
  std::string input(han);
  std::string output(han.size(), '\0');
  char* from = input.data();
  char* to = output.data();
  std::size_t unread = input.size();
  std::size_t room = output.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  return unread == 0;
}

struct ScriptRun {
  Script script;
  std::u32string text;
};

// Spaces, digits and marks stay with the letters before them, but for a number that touches the letters after it.
std::vector<ScriptRun> script_runs(std::u32string_view letters) {
  std::vector<ScriptRun> runs{{Script::none, {}}};
  for (const char32_t letter : letters) {
    const Script script = script_of(letter);
    if (script == Script::unreadable) {
      throw Error(Fault::invalid,
                  fmt::format("no voice reads the script of \"{}\" (U+{:04X})", text::utf8_of({&letter, 1}),
                              static_cast<std::uint32_t>(letter)),
                  "input");
    }
    if (runs.back().script == Script::none) runs.back().script = script;
    if (script != Script::none && script != runs.back().script) {
      std::u32string& before = runs.back().text;
      std::size_t number = before.size();
      while (is_number_sign(before[number - 1]) ||
             (before[number - 1] == U'.' && number < before.size() && is_number_sign(before[number - 2]))) {
        --number;
      }
      ScriptRun next{script, before.substr(number)};
      before.resize(number);
      runs.push_back(std::move(next));
    }
    runs.back().text += letter;
  }
  return runs;
}

// Every voice knows the π and the μ of a formula by name.
bool is_greek_symbol(const ScriptRun& run) {
  return run.script == Script::greek && std::ranges::count(run.text, Script::greek, script_of) == 1;
}

// Open JTalk spells Latin letters out, which suits CD and km but not a word.
bool is_spelled_in_japanese(const ScriptRun& run) {
  constexpr int kShortestWord = 3;  // small letters in a row
  int small_letters = 0;
  for (const char32_t letter : run.text) {
    small_letters = letter >= U'a' && letter <= U'z' ? small_letters + 1 : 0;
    const bool is_accented = letter > U'z' && script_of(letter) == Script::latin;
    if (is_accented || small_letters == kShortestWord) return false;
  }
  return run.script == Script::latin;
}

// espeak-ng drops what a word has beyond some 200 phonemes, and a Thai sentence, having no spaces, is one word to it.
std::string in_short_words(std::u32string_view letters) {
  constexpr std::size_t kLongestWordBytes = 90;
  std::string words;
  std::size_t word_start = 0;
  for (const char32_t letter : letters) {
    if (words.size() - word_start >= kLongestWordBytes && script_of(letter) != Script::none) words += ' ';
    if (words.ends_with(' ')) word_start = words.size();
    text::append_character(words, letter);
  }
  return words;
}

}  // namespace

std::optional<std::string> evident_han_language(std::string_view text) {
  const std::u32string letters = in_plain_forms(text);
  if (!letters_in(Script::kana, letters).empty()) return "ja";
  const std::string han = letters_in(Script::han, letters);
  if (han.empty()) return std::nullopt;
  if (!fits_charset(han, "CP932")) return "zh";
  if (!fits_charset(han, "GB2312") && !fits_charset(han, "BIG5")) return "ja";
  return std::nullopt;
}

// For a sentence without kana. Many, such as 中国, could be in either language.
std::string LanguageRunSplitter::language_of_han(std::string_view han) {
  if (std::optional<std::string> chinese = chinese_voice(language_)) return *chinese;
  const std::optional<std::string> evident = evident_han_language(han);
  if (evident) earlier_han_language_ = *evident;
  if (!evident && language_ == audio::kJapanese) return language_;
  if (earlier_han_language_ == audio::kJapanese) return earlier_han_language_;
  const bool seems_chinese = earlier_han_language_ == "zh" ||
                             (text::count_characters(han) > kLongestKanjiCompound && fits_charset(han, "GB2312"));
  return std::string(seems_chinese || !has_japanese_voice_ ? audio::kMandarin : audio::kJapanese);
}

std::vector<LanguageRun> LanguageRunSplitter::split(std::string_view sentence) {
  const std::u32string letters = in_plain_forms(sentence);
  const std::vector<ScriptRun> runs = script_runs(letters);
  if (runs.front().script == Script::none) {
    if (std::ranges::none_of(letters, is_number_sign)) return {};
    return {{text::utf8_of(letters), earlier_language_.empty() ? voice_for_numbers(language_) : earlier_language_}};
  }

  std::string han_language;
  if (std::ranges::count(runs, Script::kana, &ScriptRun::script) > 0) {
    han_language = audio::kJapanese;
    earlier_han_language_ = audio::kJapanese;
  } else if (const std::string han = letters_in(Script::han, letters); !han.empty()) {
    han_language = language_of_han(han);
  }

  std::vector<LanguageRun> parts;
  std::string symbols;  // that wait for the first words
  for (const ScriptRun& run : runs) {
    if (is_greek_symbol(run) && runs.size() > 1) {
      (parts.empty() ? symbols : parts.back().text) += text::utf8_of(run.text);
      continue;
    }
    const bool goes_with_han = run.script == Script::han || run.script == Script::kana ||
                               (han_language == audio::kJapanese && is_spelled_in_japanese(run));
    const std::string language = goes_with_han ? han_language : voice_for_script(run.script, run.text, language_);
    if (parts.empty() || parts.back().language != language) parts.push_back({std::exchange(symbols, {}), language});
    parts.back().text += goes_with_han ? text::utf8_of(run.text) : in_short_words(run.text);
  }
  earlier_language_ = parts.back().language;
  return parts;
}

}  // namespace quire::tasks
