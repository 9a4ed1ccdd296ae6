#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// Each target defines these two.
namespace quire::fuzz {

// Good inputs to start from.
std::vector<std::string> seeds();
// An Error that blames the input is a correct answer. Any other exception is a finding.
void run(std::string_view input);

}  // namespace quire::fuzz
