#include "cli/io/models_in_use.h"

#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "hub/downloads.h"

namespace quire::cli {
namespace {

constexpr std::chrono::seconds kModelListTimeout{2};

std::string program_name_of(const std::filesystem::path& process) {
  std::string name;
  std::getline(std::ifstream(process / "comm"), name);
  return name;
}

// A process may end at any moment, and then its folder just has no more entries.
std::vector<std::filesystem::path> entries_in_proc(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(folder, gone), end; !gone && entry != end; entry.increment(gone)) {
    paths.push_back(entry->path());
  }
  return paths;
}

}  // namespace

std::optional<std::vector<ModelInUse>> ask_loaded_models(const ServerClient& server) {
  const std::string url = server.url_of("/v1/models");
  const ServerReply reply = server.call(url, std::nullopt, kModelListTimeout);
  if (!reply.connected || reply.status == 404) return std::nullopt;
  if (!reply.failure.empty() || reply.status != 200) {
    const std::string cause = reply.failure.empty() ? fmt::format("it answered {}", reply.status) : reply.failure;
    fail(Fault::unavailable, "cannot tell from {} which models are loaded: {}. {}", url, cause,
         reply.status == 401 ? "Give its --api-key" : "If that is not quire, give another --port");
  }
  std::vector<ModelInUse> loaded;
  try {
    const nlohmann::json list = nlohmann::json::parse(reply.body);
    for (const nlohmann::json& entry : list.at("data")) {
      if (entry.at("owned_by") != "quire") return std::nullopt;
      if (!entry.value("loaded", true)) continue;
      const std::string name = entry.at("id");
      loaded.push_back({name, hub::cached_path_of(name), entry.value("pinned", false)});
    }
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
  return loaded;
}

std::vector<FileInUse> files_open_in_quire() {
  std::vector<FileInUse> files;
  for (const std::filesystem::path& process : entries_in_proc("/proc")) {
    const std::string id = process.filename();
    const bool is_process = id.find_first_not_of("0123456789") == std::string::npos;
    if (!is_process || id == std::to_string(getpid()) || program_name_of(process) != "quire") continue;
    for (const std::filesystem::path& descriptor : entries_in_proc(process / "fd")) {
      std::error_code closed;
      const std::filesystem::path path = read_symlink(descriptor, closed);
      if (!closed) files.push_back({id, path});
    }
  }
  return files;
}

}  // namespace quire::cli
