#pragma once

#include <type_traits>

namespace quire {

template <typename Integer>
constexpr Integer divide_up(Integer value, std::type_identity_t<Integer> unit) {
  return (value + unit - 1) / unit;
}

template <typename Integer>
constexpr Integer round_up(Integer value, std::type_identity_t<Integer> unit) {
  return divide_up(value, unit) * unit;
}

}  // namespace quire
