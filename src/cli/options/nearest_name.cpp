#include "cli/options/nearest_name.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace quire::cli {
namespace {

// Longer than any name, and short enough to compare with all of them at once.
constexpr std::size_t kMostComparedBytes = 64;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      diagonal = std::exchange(row[at], std::min({row[at] + 1, row[at - 1] + 1, diagonal + (letter != to[at - 1])}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> nearest_name(std::string_view typed, const std::set<std::string>& names) {
  if (typed.size() < 2 || typed.size() > kMostComparedBytes) return std::nullopt;
  const std::size_t most_slips = std::min<std::size_t>(typed.size() / 2, 2);
  std::optional<std::pair<std::size_t, std::string>> best;
  for (const std::string& name : names) {
    const std::size_t distance = edit_distance(typed, name);
    // Such as "ls" for "list", or "max-tokens" for "max-new-tokens".
    const bool is_shortened = name.starts_with(typed.front()) && typed.size() + distance == name.size();
    if ((distance <= most_slips || is_shortened) && (!best || distance < best->first)) best = {distance, name};
  }
  return best ? std::optional(best->second) : std::nullopt;
}

}  // namespace quire::cli
