#include "runtime/asr/language_names.h"

#include <algorithm>

#include "base/ascii.h"

namespace quire::runtime {
namespace {

struct LanguageName {
  std::string_view code;
  std::string_view name;
};

constexpr LanguageName kLanguageNames[] = {
    {"af", "afrikaans"},
    {"am", "amharic"},
    {"ar", "arabic"},
    {"as", "assamese"},
    {"az", "azerbaijani"},
    {"ba", "bashkir"},
    {"be", "belarusian"},
    {"bg", "bulgarian"},
    {"bn", "bengali"},
    {"bo", "tibetan"},
    {"br", "breton"},
    {"bs", "bosnian"},
    {"ca", "catalan"},
    {"cs", "czech"},
    {"cy", "welsh"},
    {"da", "danish"},
    {"de", "german"},
    {"el", "greek"},
    {"en", "english"},
    {"es", "spanish"},
    {"et", "estonian"},
    {"eu", "basque"},
    {"fa", "persian"},
    {"fi", "finnish"},
    {"fo", "faroese"},
    {"fr", "french"},
    {"gl", "galician"},
    {"gu", "gujarati"},
    {"ha", "hausa"},
    {"haw", "hawaiian"},
    {"he", "hebrew"},
    {"hi", "hindi"},
    {"hr", "croatian"},
    {"ht", "haitian creole"},
    {"hu", "hungarian"},
    {"hy", "armenian"},
    {"id", "indonesian"},
    {"is", "icelandic"},
    {"it", "italian"},
    {"ja", "japanese"},
    {"jw", "javanese"},
    {"ka", "georgian"},
    {"kk", "kazakh"},
    {"km", "khmer"},
    {"kn", "kannada"},
    {"ko", "korean"},
    {"la", "latin"},
    {"lb", "luxembourgish"},
    {"ln", "lingala"},
    {"lo", "lao"},
    {"lt", "lithuanian"},
    {"lv", "latvian"},
    {"mg", "malagasy"},
    {"mi", "maori"},
    {"mk", "macedonian"},
    {"ml", "malayalam"},
    {"mn", "mongolian"},
    {"mr", "marathi"},
    {"ms", "malay"},
    {"mt", "maltese"},
    {"my", "myanmar"},
    {"ne", "nepali"},
    {"nl", "dutch"},
    {"nn", "nynorsk"},
    {"no", "norwegian"},
    {"oc", "occitan"},
    {"pa", "punjabi"},
    {"pl", "polish"},
    {"ps", "pashto"},
    {"pt", "portuguese"},
    {"ro", "romanian"},
    {"ru", "russian"},
    {"sa", "sanskrit"},
    {"sd", "sindhi"},
    {"si", "sinhala"},
    {"sk", "slovak"},
    {"sl", "slovenian"},
    {"sn", "shona"},
    {"so", "somali"},
    {"sq", "albanian"},
    {"sr", "serbian"},
    {"su", "sundanese"},
    {"sv", "swedish"},
    {"sw", "swahili"},
    {"ta", "tamil"},
    {"te", "telugu"},
    {"tg", "tajik"},
    {"th", "thai"},
    {"tk", "turkmen"},
    {"tl", "tagalog"},
    {"tr", "turkish"},
    {"tt", "tatar"},
    {"uk", "ukrainian"},
    {"ur", "urdu"},
    {"uz", "uzbek"},
    {"vi", "vietnamese"},
    {"yi", "yiddish"},
    {"yo", "yoruba"},
    {"yue", "cantonese"},
    {"zh", "chinese"},
    // Other names and codes for the same languages.
    {"ca", "valencian"},
    {"es", "castilian"},
    {"fa", "farsi"},
    {"he", "iw"},
    {"ht", "haitian"},
    {"jw", "jv"},
    {"lb", "letzeburgesch"},
    {"my", "burmese"},
    {"nl", "flemish"},
    {"no", "nb"},
    {"pa", "panjabi"},
    {"ps", "pushto"},
    {"ro", "moldavian"},
    {"ro", "moldovan"},
    {"si", "sinhalese"},
    {"tl", "fil"},
    {"tl", "filipino"},
    {"zh", "cmn"},
    {"zh", "mandarin"},
};

}  // namespace

std::string normal_language(std::string_view typed) {
  std::string folded = lower_case(trim(typed));
  if (const std::size_t region = folded.find_first_of("-_", 1); region != std::string::npos) folded.resize(region);
  const auto* named = std::ranges::find(kLanguageNames, folded, &LanguageName::name);
  return named != std::end(kLanguageNames) ? std::string(named->code) : folded;
}

std::string_view language_name(std::string_view code) {
  const auto* known = std::ranges::find(kLanguageNames, code, &LanguageName::code);
  return known != std::end(kLanguageNames) ? known->name : code;
}

}  // namespace quire::runtime
