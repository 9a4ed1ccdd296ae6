#pragma once

#include <string>
#include <string_view>

namespace quire::text {

// The dialects of regular expressions in tokenizer.json. Format 1.0 has only Oniguruma's.
enum class PatternSyntax { oniguruma, fancy_regex };

// Respells a pattern so that PCRE2 matches what its own engine would, or refuses the construct that has no respelling.
// The meaning of ^ and $ is left to the options of the match.
std::string pattern_for_pcre(std::string_view pattern, PatternSyntax syntax);

}  // namespace quire::text
