#pragma once

#include <string>
#include <string_view>
#include <vector>

// A checkpoint's weights are in one file, or in the shards that an index names.
namespace quire {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kIndexFile = "model.safetensors.index.json";

// Each is a plain name, safe in a path and in a URL. Errors name `origin`.
std::vector<std::string> shards_named_in(std::string_view index_text, const std::string& origin);

[[noreturn]] void reject_without_weights(std::string_view model);

}  // namespace quire
