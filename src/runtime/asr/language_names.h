#pragma once

#include <string>
#include <string_view>

namespace quire::runtime {

// Folds case, drops a region and turns a name into Whisper's code: "en-US" and "English" give "en".
std::string normal_language(std::string_view typed);

// "english" for "en". An unknown code is its own name.
std::string_view language_name(std::string_view code);

}  // namespace quire::runtime
