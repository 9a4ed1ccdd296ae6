#include "server/http/local_paths.h"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

namespace quire::server {
namespace {

std::mutex hidden_folders_mutex;
// In reverse order, so that a folder comes before the one that holds it.
std::map<std::string, std::string, std::greater<>> hidden_folders;

// A relative folder may be spelt like an ordinary word, so it counts only with a file after it.
bool starts_with_folder(std::string_view text, std::string_view folder) {
  if (!text.starts_with(folder)) return false;
  return folder.starts_with('/') || text.substr(folder.size()).starts_with('/');
}

}  // namespace

void hide_folder(const std::filesystem::path& folder, std::string shown) {
  std::string path = folder.string();
  while (path.ends_with('/')) path.pop_back();
  if (path.empty()) return;
  const std::scoped_lock lock(hidden_folders_mutex);
  hidden_folders.emplace(std::move(path), std::move(shown));
}

std::string without_hidden_folders(std::string_view message) {
  const std::scoped_lock lock(hidden_folders_mutex);
  std::string text;
  while (!message.empty()) {
    const bool starts_word = text.empty() || std::string_view(" '\"([").find(text.back()) != std::string_view::npos;
    const auto hidden = std::ranges::find_if(
        hidden_folders, [&](const auto& entry) { return starts_word && starts_with_folder(message, entry.first); });
    if (hidden != hidden_folders.end()) {
      text += hidden->second;
      message.remove_prefix(hidden->first.size());
    } else {
      text += message.front();
      message.remove_prefix(1);
    }
  }
  return text;
}

}  // namespace quire::server
