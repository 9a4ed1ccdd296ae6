#pragma once

#include <cstdint>
#include <vector>

namespace quire {

using Token = std::int32_t;
using Tokens = std::vector<Token>;

}  // namespace quire
