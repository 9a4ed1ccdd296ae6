#include "runtime/packed_weights.h"

#include <algorithm>

#include "models/weights/packed_entries.h"

namespace quire::runtime {

std::vector<std::filesystem::path> packed_weights_of(
    const std::filesystem::path& folder, const std::function<bool(const std::filesystem::path&)>& is_wanted) {
  std::vector<std::filesystem::path> files;
  for (const models::PackedEntry& entry : models::packed_entries(folder)) {
    if (is_wanted(entry.model)) files.push_back(entry.file);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace quire::runtime
