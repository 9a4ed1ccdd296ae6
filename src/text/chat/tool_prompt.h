#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

// What a model is told of tools when its template knows none. Small changes of wording move a small model from always
// calling to never calling, so measure any with benches/tools.py.
namespace quire::text {

// For the system message. `with_examples` also lists the function that example_turns() calls: a call to an unlisted
// one teaches a model to make up names and arguments.
std::string describe_tools(const nlohmann::ordered_json& tools, bool with_examples);

// A greeting that is answered in words, then a question that takes a call. Small models follow such turns, and do not
// follow the same examples when a system message quotes them.
nlohmann::ordered_json example_turns();

}  // namespace quire::text
