#include "models/weights/packed_entries.h"

#include <climits>
#include <fstream>
#include <string>

namespace quire::models {

std::vector<PackedEntry> packed_entries(const std::filesystem::path& folder) {
  std::vector<PackedEntry> entries;
  std::error_code gone;
  for (const std::filesystem::directory_entry& file : std::filesystem::directory_iterator(folder, gone)) {
    if (file.path().extension() != kPackedSuffix || !is_regular_file(file.symlink_status(gone))) continue;
    std::string key(std::size_t{2} * PATH_MAX, '\0');
    std::ifstream(file.path(), std::ios::binary).read(key.data(), std::ssize(key));
    const std::size_t before = key.find("\n/");
    if (before == std::string::npos) continue;
    const std::size_t start = before + 1;
    entries.push_back({file.path(), key.substr(start, key.find('\n', start) - start)});
  }
  return entries;
}

}  // namespace quire::models
