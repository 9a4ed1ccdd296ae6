#pragma once

#include <filesystem>
#include <functional>
#include <vector>

namespace quire::runtime {

// The files in a folder of packed weights that were made from some models, sorted. `is_wanted` gets the path of a
// model's folder or first GGUF file, with no links in it.
std::vector<std::filesystem::path> packed_weights_of(
    const std::filesystem::path& folder, const std::function<bool(const std::filesystem::path&)>& is_wanted);

}  // namespace quire::runtime
