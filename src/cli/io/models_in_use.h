#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/io/server_client.h"

// Which models a running quire holds.
namespace quire::cli {

struct ModelInUse {
  std::string name;
  std::optional<std::filesystem::path> cached_path;  // as hub::cached_path_of gives it
  bool pinned = false;
};

// The models that the server has loaded. Empty when nothing listens there, or something that is not quire. An Error
// when the server does not say.
std::optional<std::vector<ModelInUse>> ask_loaded_models(const ServerClient& server);

struct FileInUse {
  std::string process;  // its id
  std::filesystem::path path;
};

// The files that other quire processes have open, as far as /proc shows them to this user. A loaded model's weights
// are among them, whatever its name and its server's port.
std::vector<FileInUse> files_open_in_quire();

}  // namespace quire::cli
