#include "hub/downloads.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <regex>
#include <set>
#include <stdexcept>

#include "base/weight_files.h"
#include "hub/cache.h"
#include "hub/gguf_names.h"
#include "hub/hub.h"
#include "hub/voice_names.h"

namespace quire::hub {
namespace {

namespace fs = std::filesystem;

// Several names may lead to one blob, which counts once.
Bytes size_of_blobs(const fs::path& folder, const std::vector<std::string>& names) {
  std::set<fs::path> counted;
  Bytes total = 0;
  for (const std::string& name : names) {
    std::error_code error;
    const fs::path blob = fs::canonical(folder / name, error);
    const Bytes bytes = fs::file_size(blob, error);
    if (!error && counted.insert(blob).second) total += bytes;
  }
  return total;
}

bool has_required_files_cached(const std::string& source) {
  try {
    resolve(source);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

// Empty if the name states none.
std::string quantisation_in(const std::string& name) {
  static const std::regex kQuantisation(R"((?:^|[-._])((?:UD-)?(?:[IT]?Q\d|B?FP?16|FP?32|(?:MX|NV)FP4)\w*)(?=$|[-.]))",
                                        std::regex::icase);
  const std::string stem = gguf_stem_of(fs::path(name).filename());
  std::smatch match;
  std::regex_search(stem, match, kQuantisation);
  return match.str(1);
}

// The models of one repository.
class RepositoryScan {
 public:
  RepositoryScan(const fs::path& root, std::string repository)
      : repository_(std::move(repository)), cache_(root, {.repository = repository_, .revision = "main"}) {}

  std::vector<Download> models() {
    std::set<std::string> scanned;
    for (const std::string& commit : cache_.known_commits()) {
      if (!scanned.insert(commit).second) continue;
      std::vector<std::string> names = cache_.files_in(commit);
      for (const std::string& name : names) {
        if (starts_gguf_model(name)) add_gguf(commit, name);
        if (has_onnx_extension(name)) add_voice(commit, name);
      }
      std::erase_if(names, has_gguf_extension);
      add_checkpoint(commit, names);
    }
    if (found_.empty()) add_unusable_repository();
    return found_;
  }

 private:
  // The shortest spelling that leads to `path`. Empty if there is none.
  std::string source_of(const fs::path& path, const std::string& commit, const std::vector<std::string>& tags) const {
    std::vector<std::string> revisions{""};
    for (const std::string& name : cache_.revisions_of(commit)) revisions.push_back("@" + name);
    revisions.push_back("@" + commit);
    for (const std::string& revision : revisions) {
      for (const std::string& tag : tags) {
        std::string source = fmt::format("{}{}{}", repository_, tag, revision);
        // -m would take a folder of that name in place of the hub id.
        std::error_code ignored;
        if (!fs::exists(source, ignored) && cached_path_of(source) == path) return source;
      }
    }
    return {};
  }

  void add_checkpoint(const std::string& commit, const std::vector<std::string>& names) {
    const fs::path snapshot = cache_.snapshot(commit);
    const std::string source = source_of(snapshot, commit, {""});
    if (source.empty() || !has_required_files_cached(source)) return;
    found_.push_back({.source = source, .bytes = size_of_blobs(snapshot, names), .is_whole = true, .path = snapshot});
  }

  void add_gguf(const std::string& commit, const std::string& name) {
    const fs::path snapshot = cache_.snapshot(commit);
    const std::string source = source_of(snapshot / name, commit, {":" + quantisation_in(name), ":" + name});
    if (source.empty() || !tagged_blobs_.insert(fs::canonical(snapshot / name)).second) return;
    const std::vector<std::string> parts = gguf_parts_of(name);
    const bool is_whole = std::ranges::all_of(parts, [&](const std::string& part) { return exists(snapshot / part); });
    found_.push_back({.source = source,
                      .bytes = size_of_blobs(snapshot, parts),
                      .is_whole = is_whole,
                      .shortfall = is_whole ? "" : "some of its parts are missing",
                      .path = snapshot / name});
  }

  // Other models' repositories hold ONNX files too, with no settings beside them.
  void add_voice(const std::string& commit, const std::string& name) {
    const fs::path snapshot = cache_.snapshot(commit);
    if (!exists(snapshot / settings_file_of(name))) return;
    const std::string source = source_of(snapshot / name, commit, {":" + voice_stem_of(name), ":" + name});
    if (source.empty() || !tagged_blobs_.insert(fs::canonical(snapshot / name)).second) return;
    found_.push_back({.source = source,
                      .bytes = size_of_blobs(snapshot, {name, settings_file_of(name)}),
                      .is_whole = true,
                      .path = snapshot / name});
  }

  void add_unusable_repository() {
    const std::vector<std::string> names = files_under(cache_.folder());
    const auto has = [&](std::string_view ending) {
      return std::ranges::any_of(names, [&](const std::string& name) { return name.ends_with(ending); });
    };
    const char* shortfall = "it has no safetensors or GGUF weights here";
    if (has(".safetensors") || has(kIndexFile) || has(".gguf")) shortfall = "it lacks a config, a tokenizer or weights";
    if (has(".incomplete")) shortfall = "its download is not finished";
    found_.push_back({.source = repository_,
                      .bytes = size_of_blobs(cache_.folder(), names),
                      .shortfall = shortfall,
                      .path = cache_.folder()});
  }

  std::string repository_;
  Cache cache_;
  std::set<fs::path> tagged_blobs_;  // a file that several snapshots have is one model
  std::vector<Download> found_;
};

}  // namespace

std::vector<Download> downloads() {
  const OfflineScope offline;
  const fs::path root = Settings::from_environment().cache;
  std::vector<Download> all;
  std::error_code no_cache;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, no_cache)) {
    try {
      const std::optional<std::string> repository = repository_in_folder(entry.path().filename());
      if (!repository || !entry.is_directory()) continue;
      std::ranges::move(RepositoryScan(root, *repository).models(), std::back_inserter(all));
    } catch (const std::runtime_error& error) {
      spdlog::debug("passing over {}: {}", entry.path().native(), error.what());
    }
  }
  std::ranges::sort(all, {}, &Download::source);
  return all;
}

std::optional<fs::path> cached_path_of(const std::string& source) {
  try {
    const ModelId id = ModelId::parse(source);
    const Cache cache(Settings::from_environment().cache, id);
    if (!id.tag.empty()) {
      const std::optional<SnapshotFile> file = cache.find_tagged(id.tag);
      return file ? std::optional(cache.snapshot(file->commit) / file->name) : std::nullopt;
    }
    const std::optional<std::string> commit = cache.commit();
    return commit && exists(cache.snapshot(*commit)) ? std::optional(cache.snapshot(*commit)) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace quire::hub
