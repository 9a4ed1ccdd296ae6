#pragma once

#include <map>
#include <string>

namespace quire::audio {

// From the table that `espeak-ng --voices` prints: each lower-case language code, with the name of the voice that
// speaks it best. A variant works only after that name: "zh+f3" is an error, and "en-gb+f3" ignores the variant.
std::map<std::string, std::string> parse_espeak_voices(const std::string& table);

}  // namespace quire::audio
