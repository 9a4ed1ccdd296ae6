#include "hub/gguf_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/ascii.h"
#include "base/error.h"

namespace quire::hub {
namespace {

constexpr std::string_view kGgufExtension = ".gguf";
constexpr std::string_view kPartPattern = "-00000-of-00000";
constexpr int kMostGgufParts = 999;

// Where the part's number starts, in a name that has one.
std::optional<std::size_t> part_suffix_of(std::string_view name) {
  if (!has_gguf_extension(name) || name.size() < kPartPattern.size() + kGgufExtension.size()) return std::nullopt;
  const std::size_t start = name.size() - kPartPattern.size() - kGgufExtension.size();
  const auto fits = [](char wanted, char found) {
    return wanted == '0' ? found >= '0' && found <= '9' : wanted == found;
  };
  return std::ranges::equal(kPartPattern, name.substr(start, kPartPattern.size()), fits) ? std::optional(start)
                                                                                         : std::nullopt;
}

// As a whole word, so that F16 does not find BF16, nor Q4_K find Q4_K_M.
bool holds_tag(const std::string& name, const std::string& tag) {
  for (std::size_t at = name.find(tag); at != std::string::npos; at = name.find(tag, at + 1)) {
    const std::size_t end = at + tag.size();
    const bool starts_word = at == 0 || std::isalnum(static_cast<unsigned char>(name[at - 1])) == 0;
    if (starts_word && (end == name.size() || name[end] == '.' || name[end] == '-')) return true;
  }
  return false;
}

}  // namespace

bool has_gguf_extension(std::string_view name) { return lower_case(name).ends_with(kGgufExtension); }

bool starts_gguf_model(const std::string& name) {
  constexpr std::array<std::string_view, 6> kOthers{"mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"};
  const std::string file = lower_case(std::filesystem::path(name).filename().native());
  const auto is_in_name = [&](std::string_view word) { return file.find(word) != std::string::npos; };
  const std::optional<std::size_t> suffix = part_suffix_of(name);
  return has_gguf_extension(name) && std::ranges::none_of(kOthers, is_in_name) &&
         (!suffix || name.compare(*suffix, 6, "-00001") == 0);
}

std::vector<std::string> gguf_parts_of(const std::string& name) {
  const std::optional<std::size_t> suffix = part_suffix_of(name);
  if (!suffix) return {name};
  const int count = std::stoi(name.substr(*suffix + kPartPattern.rfind('-') + 1));
  if (count < 1 || count > kMostGgufParts)
    reject("{} cannot be one of {} parts: the most is {}", name, count, kMostGgufParts);
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) {
    parts.push_back(fmt::format("{}-{:05}-of-{:05}{}", name.substr(0, *suffix), part, count,
                                name.substr(*suffix + kPartPattern.size())));
  }
  return parts;
}

std::string gguf_stem_of(const std::string& name) {
  if (!has_gguf_extension(name)) return name;
  return name.substr(0, part_suffix_of(name).value_or(name.size() - kGgufExtension.size()));
}

std::optional<std::string> choose_gguf(std::span<const std::string> names, std::string_view tag) {
  std::vector<std::string> fitting;
  for (const std::string& name : names) {
    if (starts_gguf_model(name) && holds_tag(lower_case(name), lower_case(tag))) fitting.push_back(name);
  }
  if (fitting.empty()) return std::nullopt;
  return std::ranges::min(fitting, {},
                          [](const std::string& name) { return std::pair(gguf_stem_of(name).size(), name); });
}

std::string describe_ggufs(std::span<const std::string> names) {
  constexpr std::size_t kMostListed = 40;
  std::vector<std::string> models;
  for (const std::string& name : names) {
    if (starts_gguf_model(name) && models.size() < kMostListed) models.push_back(gguf_stem_of(name));
  }
  return models.empty() ? "it has no GGUF models" : fmt::format("it has {}", fmt::join(models, ", "));
}

}  // namespace quire::hub
