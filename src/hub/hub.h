#pragma once

#include <filesystem>
#include <string>

namespace quire::hub {

// The local folder of a model: `source` itself when it is a folder, else the hub id's snapshot in the Hugging Face
// cache, downloaded first if it is not whole. A cached model touches no network.
std::filesystem::path resolve(const std::string& source);

}  // namespace quire::hub
