#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// A fault of the server names the file at fault. The log gets its path, and a client must not.
namespace quire::server {

// From now on, replies say `shown` in place of this folder. Safe from any thread.
void hide_folder(const std::filesystem::path& folder, std::string shown);

std::string without_hidden_folders(std::string_view message);

}  // namespace quire::server
