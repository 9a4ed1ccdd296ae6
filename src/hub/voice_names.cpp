#include "hub/voice_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/ascii.h"

namespace quire::hub {

bool has_onnx_extension(std::string_view name) { return lower_case(name).ends_with(".onnx"); }

bool is_voice_tag(std::string_view tag) {
  const std::vector<std::string_view> parts = split_list(tag, '-');
  const bool has_three_parts = parts.size() == 3 && split_list(parts[0], '_').size() == 2;
  const auto is_quality = [](std::string_view word) {
    return word == "x_low" || word == "low" || word == "medium" || word == "high";
  };
  return has_onnx_extension(tag) || (has_three_parts && is_quality(parts[2]));
}

std::string voice_stem_of(const std::string& name) { return std::filesystem::path(name).stem(); }

std::string usual_voice_file(const std::string& tag) {
  if (has_onnx_extension(tag)) return tag;
  const std::vector<std::string_view> parts = split_list(tag, '-');
  return fmt::format("{}/{}/{}/{}/{}.onnx", split_list(parts[0], '_')[0], parts[0], parts[1], parts[2], tag);
}

std::optional<std::string> choose_voice(std::span<const std::string> names, std::string_view tag) {
  std::vector<std::string> fitting;
  for (const std::string& name : names) {
    if (has_onnx_extension(name) && (name == tag || lower_case(voice_stem_of(name)) == lower_case(tag)))
      fitting.push_back(name);
  }
  return fitting.empty() ? std::nullopt : std::optional(std::ranges::min(fitting));
}

}  // namespace quire::hub
