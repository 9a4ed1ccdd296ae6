#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace quire::hub {

// Works out what must go from the Hugging Face cache to remove some models. It deletes nothing.
class Removal {
 public:
  Removal();

  // OWNER/NAME is the whole repository, @REVISION one snapshot, and :TAG the files of one GGUF model or voice. Returns
  // the folders and links that this names, which are none if the cache lacks it. Throws for what is no hub id.
  std::vector<std::filesystem::path> add(const std::string& source);

  // What was named, and the blobs that nothing else in the cache links to. No link lies on the way from the cache's
  // folder to any of them, so std::filesystem::remove_all stays inside the cache.
  std::vector<std::filesystem::path> paths() const;

 private:
  using PathSet = std::set<std::filesystem::path>;

  bool is_shared_blob(const std::filesystem::path& path) const;
  std::filesystem::path repository_folder_of(const std::filesystem::path& path) const;
  PathSet blobs_behind_named() const;
  PathSet without_needed(PathSet blobs) const;

  std::filesystem::path root_;  // with no links in it
  PathSet named_;
};

// Whether `path` is `folder` or lies under it, by their spelling.
bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder);

// Where the links at or under a path lead in the end. Broken ones are left out.
std::vector<std::filesystem::path> link_targets_within(const std::filesystem::path& path);

// What removing a file or a folder frees. A link counts as nothing.
Bytes bytes_within(const std::filesystem::path& path);

}  // namespace quire::hub
