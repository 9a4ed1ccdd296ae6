#include "cli/loading/folder_names.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>
#include <string>
#include <utility>

#include "hub/gguf_names.h"
#include "hub/voice_files.h"
#include "hub/voice_names.h"

namespace quire::cli {
namespace {

// "chat" for /models/chat, for /models/chat/, and for "." in that folder.
std::string last_part_of(const std::string& folder) {
  const std::filesystem::path path = std::filesystem::absolute(folder).lexically_normal();
  const std::string part = (path.has_filename() ? path : path.parent_path()).filename().string();
  return part.empty() ? "model" : part;
}

}  // namespace

void name_folders(std::vector<runtime::ModelChoice>& models) {
  std::set<std::string> taken;
  for (const runtime::ModelChoice& model : models) {
    taken.insert(model.name);
    taken.insert(model.aliases.begin(), model.aliases.end());
  }
  for (runtime::ModelChoice& model : models) {
    std::error_code ignored;
    if (model.name != model.source || !std::filesystem::exists(model.source, ignored)) continue;
    // `inspect` takes bare configs, which all have the same last part.
    if (model.source.ends_with(".json") && std::filesystem::is_regular_file(model.source, ignored)) continue;
    const std::string last = last_part_of(model.source);
    const std::string part = hub::names_a_voice(model.source) ? hub::voice_stem_of(last) : hub::gguf_stem_of(last);
    if (part == model.name) continue;
    std::string name = part;
    for (int number = 2; taken.contains(name); ++number) name = fmt::format("{}-{}", part, number);
    taken.insert(name);
    model.unlisted_name = std::exchange(model.name, name);
  }
}

}  // namespace quire::cli
