#include "tasks/tts/scripts.h"

#include <utf8proc.h>

#include <algorithm>
#include <iterator>

#include "audio/tts/synthesiser.h"

namespace quire::tasks {
namespace {

struct ScriptBlock {
  char32_t first;
  char32_t last;
  Script script;
};

constexpr ScriptBlock kScriptBlocks[] = {
    {0x0041, 0x02AF, Script::latin},     {0x0370, 0x03FF, Script::greek},      {0x0400, 0x052F, Script::cyrillic},
    {0x0530, 0x058F, Script::armenian},  {0x0590, 0x05FF, Script::hebrew},     {0x0600, 0x06FF, Script::arabic},
    {0x0750, 0x077F, Script::arabic},    {0x0900, 0x097F, Script::devanagari}, {0x0980, 0x09FF, Script::bengali},
    {0x0A00, 0x0A7F, Script::gurmukhi},  {0x0A80, 0x0AFF, Script::gujarati},   {0x0B00, 0x0B7F, Script::oriya},
    {0x0B80, 0x0BFF, Script::tamil},     {0x0C00, 0x0C7F, Script::telugu},     {0x0C80, 0x0CFF, Script::kannada},
    {0x0D00, 0x0D7F, Script::malayalam}, {0x0D80, 0x0DFF, Script::sinhala},    {0x0E00, 0x0E7F, Script::thai},
    {0x1000, 0x109F, Script::myanmar},   {0x10A0, 0x10FF, Script::georgian},   {0x1100, 0x11FF, Script::hangul},
    {0x1200, 0x139F, Script::ethiopic},  {0x1C90, 0x1CBF, Script::georgian},   {0x1D00, 0x1EFF, Script::latin},
    {0x1F00, 0x1FFF, Script::greek},     {0x2C60, 0x2C7F, Script::latin},      {0x3006, 0x3006, Script::han},
    {0x3040, 0x30FF, Script::kana},      {0x31F0, 0x31FF, Script::kana},       {0x3400, 0x9FFF, Script::han},
    {0xA720, 0xA7FF, Script::latin},     {0xAC00, 0xD7FF, Script::hangul},     {0xF900, 0xFAFF, Script::han},
    {0x20000, 0x3FFFF, Script::han},
};

struct Writing {
  Script script;
  std::string_view language;
  std::u32string_view own_letters = {};  // that the languages in the rows below it, and the usual one, do not use
};

// Each script's first row is its usual language. A language with no row is written in Latin letters alone.
constexpr Writing kWritings[] = {
    {Script::greek, "el"},
    {Script::greek, "grc"},
    {Script::cyrillic, "ru"},
    {Script::cyrillic, "kk", U"ғқұ"},
    {Script::cyrillic, "be", U"ў"},
    {Script::cyrillic, "uk", U"ієїґ"},
    {Script::cyrillic, "mk", U"ѓќѕ"},
    {Script::cyrillic, "sr", U"ђћјљњџ"},
    {Script::cyrillic, "tt", U"әҗ"},
    {Script::cyrillic, "ky", U"ңөү"},
    {Script::cyrillic, "ba"},
    {Script::cyrillic, "bg"},
    {Script::cyrillic, "bs"},
    {Script::cyrillic, "cv"},
    {Script::cyrillic, "nog"},
    {Script::cyrillic, "uz"},
    {Script::armenian, "hy"},
    {Script::armenian, "hyw"},
    {Script::hebrew, "he"},
    {Script::arabic, "ar"},
    {Script::arabic, "ur", U"ٹڈڑںےہ"},
    {Script::arabic, "fa", U"پچژگکی"},
    {Script::arabic, "sd"},
    {Script::arabic, "ug"},
    {Script::devanagari, "hi"},
    {Script::devanagari, "kok"},
    {Script::devanagari, "mr"},
    {Script::devanagari, "ne"},
    {Script::bengali, "bn"},
    {Script::bengali, "as"},
    {Script::bengali, "bpy"},
    {Script::gurmukhi, "pa"},
    {Script::gujarati, "gu"},
    {Script::oriya, "or"},
    {Script::tamil, "ta"},
    {Script::telugu, "te"},
    {Script::kannada, "kn"},
    {Script::malayalam, "ml"},
    {Script::sinhala, "si"},
    {Script::thai, "th"},
    {Script::myanmar, "my"},
    {Script::myanmar, "shn"},
    {Script::georgian, "ka"},
    {Script::ethiopic, "am"},
    {Script::hangul, "ko"},
    {Script::kana, "ja"},
    {Script::han, "cmn"},
    {Script::han, "yue"},
    {Script::han, "zh"},
    {Script::latin, "en-us"},
    {Script::latin, "bs"},
    {Script::latin, "sr"},
    {Script::latin, "uz"},
};

std::string_view without_region(std::string_view language) { return language.substr(0, language.find('-')); }

bool is_written_in(Script script, std::string_view language) {
  const std::string_view base = without_region(language);
  const bool listed = std::ranges::count(kWritings, base, &Writing::language) > 0;
  const bool romanised = language.find("-latn") != std::string_view::npos;
  if (script == Script::latin && (!listed || romanised)) return true;
  return std::ranges::any_of(kWritings,
                             [&](const Writing& row) { return row.script == script && row.language == base; });
}

}  // namespace

Script script_of(char32_t letter) {
  const std::string_view category = utf8proc_category_string(static_cast<int>(letter));
  // A modifier, such as ʼ, ー or 々, belongs to the letter before it.
  if (category[0] != 'L' || category == "Lm") return Script::none;
  const auto* block = std::ranges::find_if(
      kScriptBlocks, [&](const ScriptBlock& one) { return letter >= one.first && letter <= one.last; });
  return block == std::end(kScriptBlocks) ? Script::unreadable : block->script;
}

std::string voice_for_script(Script script, std::u32string_view letters, const std::string& known) {
  if (!known.empty() && is_written_in(script, known)) return known;
  for (const Writing& row : kWritings) {
    const auto is_own = [&](char32_t letter) {
      return row.own_letters.find(utf8proc_tolower(static_cast<int>(letter))) != std::u32string_view::npos;
    };
    if (row.script == script && std::ranges::any_of(letters, is_own)) return std::string(row.language);
  }
  return std::string(std::ranges::find(kWritings, script, &Writing::script)->language);
}

std::optional<std::string> chinese_voice(std::string_view language) {
  if (without_region(language) == "yue" || language == "zh-yue") return "yue";
  if (is_written_in(Script::han, language)) return std::string(audio::kMandarin);
  return std::nullopt;
}

std::string voice_for_numbers(const std::string& known) {
  return known.empty() ? std::string(audio::kEnglish) : chinese_voice(known).value_or(known);
}

}  // namespace quire::tasks
