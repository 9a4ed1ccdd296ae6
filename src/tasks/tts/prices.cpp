#include "tasks/tts/prices.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <regex>

#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

struct Currency {
  std::string_view sign;
  std::string_view unit;
  std::string_view one_hundredth;
  std::string_view hundredths;
  std::string_view hundredths_before_noun;
};

constexpr std::array<Currency, 3> kCurrencies{{{"$", "dollar", "cent", "cents", "cent"},
                                               {"€", "euro", "cent", "cents", "cent"},
                                               {"£", "pound", "penny", "pence", "pence"}}};

// Whether the price between these two texts describes a noun, as in "a $5 bill", where its unit is singular. That takes
// a determiner before it, and after it a word that is not one of the small ones that follow a sum: "the $5 is yours".
bool describes_noun(const std::string& before, const std::string& after) {
  static const std::regex kDeterminer(R"(\b(an?|the|this|my|your|his|its|our|their|every) $)", std::regex::icase);
  static const std::regex kSmallWord(
      R"(^ (an?|the|per|each|back|and|or|but|as|if|so|than|that|which|when|because|i|you|he|she|it|we|they|)"
      R"(at|by|for|from|in|into|of|on|to|with|is|are|was|were|has|have|had|will|would|can|could|should)(?![\w-]))",
      std::regex::icase);
  static const std::regex kWord(R"(^[ -][a-z])", std::regex::icase);
  return std::regex_search(before, kDeterminer) && std::regex_search(after, kWord) &&
         !std::regex_search(after, kSmallWord);
}

// The groups are those of the pattern in with_prices_in_words().
std::string price_in_words(const std::smatch& price) {
  const std::string sign = price.str(1);
  const Currency& currency = *std::ranges::find(kCurrencies, sign, &Currency::sign);
  const std::string whole = price.str(2);
  const std::string fraction = price.str(3);
  const bool is_before_noun = describes_noun(price.prefix(), price.suffix());
  const bool counts_hundredths = fraction.size() == 3 && !price[4].matched;
  const std::string amount = counts_hundredths ? whole : whole + fraction + price.str(4);
  std::string units = fmt::format("{} {}{}", amount, currency.unit, amount == "1" || is_before_noun ? "" : "s");

  const int hundredths = counts_hundredths ? std::stoi(fraction.substr(1)) : 0;
  if (hundredths == 0) return units;
  const std::string_view several = is_before_noun ? currency.hundredths_before_noun : currency.hundredths;
  return fmt::format("{}{} {}", whole == "0" ? "" : units + " ", hundredths,
                     hundredths == 1 ? currency.one_hundredth : several);
}

}  // namespace

std::string with_prices_in_words(std::string_view sentence) {
  static const std::regex kPrice(
      R"((\$|€|£)(\d+(?:,\d{3})*)(\.\d+)?( (?:thousand|million|billion|trillion))?(?![A-Za-z0-9]|[-.,]\d))",
      std::regex::icase);
  std::string rest(sentence);
  std::string words;
  for (std::smatch price; std::regex_search(rest, price, kPrice); rest = price.suffix()) {
    words += price.prefix();
    // As in US$5. A minus sign must stay beside its number.
    if (!words.empty() && text::is_letter_or_digit(text::last_character(words).code)) words += ' ';
    words += price_in_words(price);
  }
  return words + rest;
}

}  // namespace quire::tasks
