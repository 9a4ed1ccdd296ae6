#pragma once

#include <string>
#include <string_view>

namespace quire::tasks {

// Puts the unit of each price in an English sentence after its amount, since espeak-ng reads $5 as "dollar five".
std::string with_prices_in_words(std::string_view sentence);

}  // namespace quire::tasks
