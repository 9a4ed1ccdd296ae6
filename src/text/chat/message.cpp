#include "text/chat/message.h"

#include <algorithm>
#include <array>

namespace quire::text {
namespace {

constexpr std::array<std::string_view, 4> kRoleNames{"system", "user", "assistant", "tool"};

}  // namespace

std::string_view name_of(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

std::optional<Role> role_named(std::string_view name) {
  const auto found = std::ranges::find(kRoleNames, name);
  if (found == kRoleNames.end()) return std::nullopt;
  return static_cast<Role>(found - kRoleNames.begin());
}

}  // namespace quire::text
