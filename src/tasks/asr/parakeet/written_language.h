#pragma once

#include <optional>
#include <set>
#include <string>

namespace quire::tasks {

// The language that a text is in, if that is clear and one of these.
std::optional<std::string> written_language(const std::string& text, const std::set<std::string>& among);

}  // namespace quire::tasks
