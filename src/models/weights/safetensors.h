#pragma once

#include <filesystem>

#include "models/weights/stored_tensor.h"

namespace quire::models {

// Every tensor of a folder's safetensors, whole or in shards. Only the headers are read.
StoredTensors read_safetensors(const std::filesystem::path& folder, const accel::VectorMath& math,
                               const std::string& name_prefix = {});

}  // namespace quire::models
