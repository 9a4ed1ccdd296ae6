#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/model_id.h"
#include "hub/remote.h"
#include "hub/settings.h"

namespace quire::hub {

struct SnapshotFile {
  std::string commit;
  std::string name;
};

// One repository in huggingface_hub's cache. refs/REVISION holds a commit, snapshots/COMMIT/NAME links to blobs/ETAG,
// and .no_exist/COMMIT/NAME records a file that the commit lacks. Everything appears by an atomic rename.
class Cache {
 public:
  Cache(const std::filesystem::path& root, ModelId id);

  const std::filesystem::path& folder() const { return folder_; }

  // The commit that the revision named when it was last fetched.
  std::optional<std::string> commit() const;
  void set_commit(const std::string& commit) const;
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // That commit, if there is one. For the main revision, then every other snapshot, the newest first.
  std::vector<std::string> known_commits() const;
  // The names of a snapshot's files that are whole.
  std::vector<std::string> files_in(const std::string& commit) const;
  // The voice, or the first part of the GGUF model, that a tag means, in the first known commit that has one.
  std::optional<SnapshotFile> find_tagged(const std::string& tag) const;
  // The branches and tags that name the commit, sorted.
  std::vector<std::string> revisions_of(const std::string& commit) const;
  // Its snapshot, its refs and the records of its files, whether they exist or not.
  std::vector<std::filesystem::path> records_of(const std::string& commit) const;

  // Whether the commit has the file on the hub. Empty when the cache cannot tell.
  std::optional<bool> is_published(const std::string& commit, const std::string& name) const;
  void record_absent(const std::string& commit, const std::string& name) const;

  // The blobs of the snapshot's safetensors that do not match the checksum in their name.
  std::vector<std::filesystem::path> damaged_weights(const std::string& commit) const;
  // The same for one file of a snapshot.
  std::optional<std::filesystem::path> damaged_blob_of(const std::filesystem::path& link) const;

  // Puts the file in its snapshot, downloading whatever part of its blob is missing.
  void fetch(Remote& remote, const RemoteFile& file) const;
  // The same by its name, for a model that a tag names. With `thorough`, it also fetches a file that fails its
  // checksum.
  void complete(Remote& remote, const std::string& commit, const std::string& name, bool thorough) const;

 private:
  void download_blob(Remote& remote, const RemoteFile& file, const std::filesystem::path& blob) const;

  ModelId id_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// OWNER/NAME for the cache's folder models--OWNER--NAME. Empty for any other folder, such as a dataset's.
std::optional<std::string> repository_in_folder(const std::string& folder_name);

// The relative names of the files under a folder, without broken links and what cannot be read.
std::vector<std::string> files_under(const std::filesystem::path& folder);

}  // namespace quire::hub
