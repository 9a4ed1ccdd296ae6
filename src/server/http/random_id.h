#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace quire::server {

std::uint64_t random_bits();
// `prefix` and 24 random hexadecimal digits.
std::string random_id(std::string_view prefix);

}  // namespace quire::server
