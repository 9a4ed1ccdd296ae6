#include "hub/removal.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.h"
#include "hub/cache.h"
#include "hub/gguf_names.h"
#include "hub/voice_names.h"

namespace quire::hub {
namespace {

namespace fs = std::filesystem;

// All that lies at or under a path, found without following a link.
struct FolderContents {
  explicit FolderContents(const fs::path& path) { add(path); }

  void add(const fs::path& path) {
    std::error_code error;
    const fs::file_status status = fs::symlink_status(path, error);
    if (fs::is_directory(status)) {
      for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) add(entry.path());
    } else if (fs::exists(status)) {
      (fs::is_symlink(status) ? links : files).push_back(path);
    }
    if (error && status.type() != fs::file_type::not_found) unreadable.push_back(path);
  }

  std::vector<fs::path> links;
  std::vector<fs::path> files;
  std::vector<fs::path> unreadable;
};

bool is_present(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

// Each link or file that a link leads through, in order. A snapshot's file may take two hops: to the repository's blob,
// and from there to the store that huggingface_hub shares between repositories.
std::vector<fs::path> hops_from(fs::path link) {
  constexpr std::size_t kMostHops = 40;  // as in Linux, which ends a loop of links in the same way
  std::vector<fs::path> hops;
  while (hops.size() < kMostHops) {
    std::error_code error;
    const fs::path target = link.parent_path() / fs::read_symlink(link, error);
    if (error) break;
    link = fs::canonical(target.parent_path(), error) / target.filename();
    if (error || !fs::exists(fs::symlink_status(link, error))) break;
    hops.push_back(link);
  }
  return hops;
}

bool lies_within_any(const fs::path& path, const std::set<fs::path>& folders) {
  return std::ranges::any_of(folders, [&](const fs::path& folder) { return lies_within(path, folder); });
}

// With no revision, the same file goes from every snapshot, since the tag would still find it in any of them.
std::vector<fs::path> tagged_links_of(const Cache& cache, const SnapshotFile& first_part, bool in_every_snapshot) {
  const std::string& name = first_part.name;
  const auto parts = has_onnx_extension(name) ? std::vector{name, settings_file_of(name)} : gguf_parts_of(name);
  std::vector<fs::path> links;
  for (const std::string& commit : in_every_snapshot ? cache.known_commits() : std::vector{first_part.commit}) {
    std::error_code absent;
    if (!fs::equivalent(cache.snapshot(commit) / name, cache.snapshot(first_part.commit) / name, absent)) continue;
    for (const std::string& part : parts) links.push_back(cache.snapshot(commit) / part);
  }
  return links;
}

}  // namespace

Removal::Removal() : root_(fs::weakly_canonical(fs::absolute(Settings::from_environment().cache))) {}

std::vector<fs::path> Removal::add(const std::string& source) {
  const ModelId id = ModelId::parse(source);
  const Cache cache(root_, id);
  const bool has_revision = source.find('@') != std::string::npos;
  std::vector<fs::path> paths;
  if (id.tag.empty() && !has_revision) {
    paths = {cache.folder()};
  } else if (id.tag.empty()) {
    if (const std::optional<std::string> commit = cache.commit()) paths = cache.records_of(*commit);
  } else if (const std::optional<SnapshotFile> first_part = cache.find_tagged(id.tag)) {
    paths = tagged_links_of(cache, *first_part, !has_revision);
  }
  std::erase_if(paths, [](const fs::path& path) { return !is_present(path); });
  for (const fs::path& path : paths) {
    if (fs::canonical(path.parent_path()) == path.parent_path()) continue;
    reject("{} is reached through a link, and no link is followed in removing", path.native());
  }
  named_.insert(paths.begin(), paths.end());
  return paths;
}

// The shared store is blobs/XX/HASH, where XX starts the hash.
bool Removal::is_shared_blob(const fs::path& path) const {
  const std::string name = path.filename();
  return is_hex(name, kSha256Digits) && path.parent_path() == root_ / "blobs" / name.substr(0, 2);
}

fs::path Removal::repository_folder_of(const fs::path& path) const {
  return root_ / *path.lexically_relative(root_).begin();
}

Removal::PathSet Removal::blobs_behind_named() const {
  PathSet blobs;
  for (const fs::path& path : named_) {
    const fs::path own_blobs = repository_folder_of(path) / "blobs";
    for (const fs::path& link : FolderContents(path).links) {
      for (const fs::path& hop : hops_from(link)) {
        const bool is_blob = hop.parent_path() == own_blobs || is_shared_blob(hop);
        if (is_blob && !fs::is_directory(fs::symlink_status(hop))) blobs.insert(hop);
      }
    }
  }
  return blobs;
}

Removal::PathSet Removal::without_needed(PathSet blobs) const {
  FolderContents cache(root_);
  std::erase_if(cache.links,
                [&](const fs::path& link) { return blobs.contains(link) || lies_within_any(link, named_); });
  for (const fs::path& link : cache.links) {
    for (const fs::path& hop : hops_from(link)) {
      if (lies_within_any(hop, named_)) reject("{} would go, and {} links to it", hop.native(), link.native());
      blobs.erase(hop);
    }
  }
  for (const fs::path& folder : cache.unreadable) {
    const auto may_be_needed = [&](const fs::path& blob) {
      return is_shared_blob(blob) || lies_within(blob, repository_folder_of(folder));
    };
    if (std::erase_if(blobs, may_be_needed) > 0) {
      spdlog::warn("{} cannot be read, so the blobs that it may link to stay", folder.native());
    }
  }
  return blobs;
}

std::vector<fs::path> Removal::paths() const {
  if (named_.empty()) return {};
  PathSet all = named_;
  for (const fs::path& blob : without_needed(blobs_behind_named())) {
    all.insert(blob);
    const fs::path list_of_links = blob.native() + ".refs";
    if (is_shared_blob(blob) && is_present(list_of_links)) all.insert(list_of_links);
  }
  // A repository that would be left with no file of a model goes as a whole.
  const auto is_emptied = [&](const fs::path& folder) {
    const FolderContents contents(folder);
    const auto goes = [&](const fs::path& path) { return lies_within_any(path, all); };
    return contents.unreadable.empty() && std::ranges::all_of(contents.links, goes) &&
           std::ranges::all_of(contents.files, goes);
  };
  for (const fs::path& path : named_) {
    const fs::path folder = repository_folder_of(path);
    if (is_emptied(folder / "snapshots") && is_emptied(folder / "blobs")) all.insert(folder);
  }
  // In this order, what lies under a folder comes directly after it.
  std::vector<fs::path> outermost;
  for (const fs::path& path : all) {
    if (outermost.empty() || !lies_within(path, outermost.back())) outermost.push_back(path);
  }
  return outermost;
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

std::vector<fs::path> link_targets_within(const fs::path& path) {
  std::vector<fs::path> targets;
  for (const fs::path& link : FolderContents(path).links) {
    std::error_code broken;
    const fs::path target = fs::canonical(link, broken);
    if (!broken) targets.push_back(target);
  }
  return targets;
}

Bytes bytes_within(const fs::path& path) {
  Bytes total = 0;
  for (const fs::path& file : FolderContents(path).files) {
    std::error_code error;
    const Bytes bytes = fs::file_size(file, error);
    if (!error) total += bytes;
  }
  return total;
}

}  // namespace quire::hub
