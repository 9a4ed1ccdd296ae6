#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

// What a folder of packed weights holds, for those who do not load them.
namespace quire::models {

inline constexpr std::string_view kPackedSuffix = ".packed";

struct PackedEntry {
  std::filesystem::path file;
  std::filesystem::path model;  // the folder or the first GGUF file that it was packed from, with no links in its path
};

// An entry starts with its key, whose first line that starts with a slash must be the model's path. Files without such
// a line, and links, are passed over.
std::vector<PackedEntry> packed_entries(const std::filesystem::path& folder);

}  // namespace quire::models
