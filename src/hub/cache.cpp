#include "hub/cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/plain_path.h"
#include "base/progress.h"
#include "hub/gguf_names.h"
#include "hub/voice_names.h"

namespace quire::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelFolderPrefix = "models--";

[[noreturn]] void fail_in_cache(std::string_view action, const fs::path& path, const std::error_code& error) {
  fail(Fault::internal, "cannot {} {}: {} (HF_HOME chooses the cache's folder)", action, path.native(),
       error.message());
}

std::error_code last_error() { return {errno, std::generic_category()}; }

void make_parent(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail_in_cache("make", path.parent_path(), error);
}

File open_to_append(const fs::path& path) {
  make_parent(path);
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_in_cache("write", path, last_error());
  return {descriptor, path};
}

// Held until the File goes. The kernel drops it when a process dies, so none is ever stale.
File take_lock(const fs::path& path, const std::string& name) {
  File lock = open_to_append(path);
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) spdlog::info("waiting for another download of {}", name);
  if (TEMP_FAILURE_RETRY(flock(lock.descriptor(), LOCK_EX)) != 0) fail_in_cache("lock", path, last_error());
  return lock;
}

fs::path temporary_beside(const fs::path& path) {
  return fmt::format("{}.{:08x}.tmp", path.native(), std::random_device()());
}

std::string digest_of(const File& file, const EVP_MD* algorithm, const std::string& prefix) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!context || EVP_DigestInit(context.get(), algorithm) != 1) fail(Fault::internal, "cannot start OpenSSL's digest");
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());
  std::vector<char> chunk(256 * kKiB);
  for (Bytes offset = 0, size = file.size(); offset < size; offset += chunk.size()) {
    const std::size_t count = std::min<Bytes>(chunk.size(), size - offset);
    file.read_at(offset, chunk.data(), count);
    EVP_DigestUpdate(context.get(), chunk.data(), count);
  }
  std::vector<unsigned char> digest(EVP_MD_get_size(algorithm));
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// An ETag that is no checksum, as a mirror may give, leaves only the length to check.
bool is_intact(const File& part, const RemoteFile& file) {
  if (file.bytes && part.size() != *file.bytes) return false;
  if (is_hex(file.etag, kSha256Digits)) return digest_of(part, EVP_sha256(), "") == file.etag;
  if (!is_hex(file.etag, kSha1Digits)) return true;
  return digest_of(part, EVP_sha1(), fmt::format("blob {}", part.size()) + '\0') == file.etag;
}

void cut_to(const File& file, Bytes size) {
  if (ftruncate(file.descriptor(), static_cast<off_t>(size)) != 0) fail_in_cache("cut", file.name(), last_error());
}

std::string cache_folder_name(std::string repository) {
  if (const std::size_t slash = repository.find('/'); slash != std::string::npos) repository.replace(slash, 1, "--");
  return fmt::format("{}{}", kModelFolderPrefix, repository);
}

}  // namespace

Cache::Cache(const fs::path& root, ModelId id)
    : id_(std::move(id)),
      folder_(root / cache_folder_name(id_.repository)),
      locks_(root / ".locks" / folder_.filename()) {}

std::optional<std::string> Cache::commit() const {
  if (is_hex(id_.revision, kSha1Digits)) return id_.revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / id_.revision) >> commit;
  return is_plain_path(commit) ? std::optional(commit) : std::nullopt;
}

void Cache::set_commit(const std::string& commit) const {
  if (this->commit() == commit) return;
  const fs::path reference = folder_ / "refs" / id_.revision;
  const fs::path temporary = temporary_beside(reference);
  open_to_append(temporary).append(commit);
  fs::rename(temporary, reference);
}

std::optional<bool> Cache::is_published(const std::string& commit, const std::string& name) const {
  if (fs::is_symlink(snapshot(commit) / name) || fs::exists(snapshot(commit) / name)) return true;
  if (fs::exists(folder_ / ".no_exist" / commit / name)) return false;
  // huggingface_hub's snapshot_download keeps the commit's listing instead.
  const auto tree = nlohmann::json::parse(std::ifstream(folder_ / "trees" / (commit + ".json")), nullptr,
                                          /*allow_exceptions=*/false);
  return tree.contains("files") ? std::optional(tree["files"].contains(name)) : std::nullopt;
}

void Cache::record_absent(const std::string& commit, const std::string& name) const {
  open_to_append(folder_ / ".no_exist" / commit / name);
}

std::vector<fs::path> Cache::damaged_weights(const std::string& commit) const {
  std::vector<fs::path> damaged;
  std::error_code no_snapshot;
  for (const fs::directory_entry& link : fs::directory_iterator(snapshot(commit), no_snapshot)) {
    if (link.path().extension() != ".safetensors") continue;
    if (const std::optional<fs::path> blob = damaged_blob_of(link)) damaged.push_back(*blob);
  }
  return damaged;
}

std::optional<fs::path> Cache::damaged_blob_of(const fs::path& link) const {
  if (!fs::is_symlink(link)) return std::nullopt;
  const fs::path blob = folder_ / "blobs" / fs::read_symlink(link).filename();
  if (!fs::exists(blob) || is_intact(File::open(blob), {.etag = blob.filename()})) return std::nullopt;
  return blob;
}

std::vector<std::string> Cache::known_commits() const {
  std::vector<fs::directory_entry> snapshots;
  std::error_code none;
  if (id_.revision == "main") snapshots.assign(fs::directory_iterator(folder_ / "snapshots", none), {});
  std::ranges::sort(snapshots, std::greater(),
                    [&](const fs::directory_entry& entry) { return entry.last_write_time(none); });
  std::vector<std::string> commits;
  if (const std::optional<std::string> named = commit()) commits.push_back(*named);
  for (const fs::directory_entry& entry : snapshots) commits.push_back(entry.path().filename());
  return commits;
}

std::vector<std::string> Cache::files_in(const std::string& commit) const { return files_under(snapshot(commit)); }

std::optional<SnapshotFile> Cache::find_tagged(const std::string& tag) const {
  for (const std::string& commit : known_commits()) {
    const auto choose = is_voice_tag(tag) ? choose_voice : choose_gguf;
    if (const std::optional<std::string> name = choose(files_in(commit), tag)) return SnapshotFile{commit, *name};
  }
  return std::nullopt;
}

std::vector<std::string> Cache::revisions_of(const std::string& commit) const {
  std::vector<std::string> revisions = files_under(folder_ / "refs");
  std::erase_if(revisions, [&](const std::string& revision) {
    return Cache(folder_.parent_path(), {.repository = id_.repository, .revision = revision}).commit() != commit;
  });
  std::ranges::sort(revisions);
  return revisions;
}

std::vector<fs::path> Cache::records_of(const std::string& commit) const {
  std::vector<fs::path> paths{snapshot(commit), folder_ / ".no_exist" / commit, folder_ / "trees" / (commit + ".json")};
  for (const std::string& revision : revisions_of(commit)) paths.push_back(folder_ / "refs" / revision);
  return paths;
}

void Cache::fetch(Remote& remote, const RemoteFile& file) const {
  const fs::path blob = folder_ / "blobs" / file.etag;
  const fs::path link = snapshot(file.commit) / file.name;
  const File lock = take_lock(locks_ / (file.etag + ".lock"), file.name);
  if (fs::exists(link)) return;
  if (!fs::exists(blob)) download_blob(remote, file, blob);
  make_parent(link);
  const fs::path temporary = temporary_beside(link);
  std::error_code no_links;  // as on a FAT card or an SMB share
  fs::create_symlink(blob.lexically_relative(link.parent_path()), temporary, no_links);
  if (no_links) fs::rename(blob, temporary);
  fs::rename(temporary, link);
}

void Cache::complete(Remote& remote, const std::string& commit, const std::string& name, bool thorough) const {
  const fs::path link = snapshot(commit) / name;
  if (const auto blob = thorough ? damaged_blob_of(link) : std::nullopt) {
    if (Settings::from_environment().offline)
      fail(Fault::unavailable, "{}/{} is damaged, and HF_HUB_OFFLINE is set", id_.repository, name);
    spdlog::warn("{} does not match its checksum; fetching it again", blob->native());
    fs::remove(*blob);
  }
  if (fs::exists(link)) return;
  std::optional<RemoteFile> file = remote.find(name);
  if (!file) fail(Fault::not_found, "{}/{} is missing", id_.repository, name);
  file->commit = commit;
  fetch(remote, *file);
  // Moving the revision on would hide the files that were fetched for it before.
  if (!this->commit()) set_commit(commit);
}

void Cache::download_blob(Remote& remote, const RemoteFile& file, const fs::path& blob) const {
  const fs::path part_path = blob.native() + ".incomplete";
  File part = open_to_append(part_path);
  const auto download_rest = [&] {
    Bytes size = part.size();
    if (file.bytes && size >= *file.bytes) return;
    const std::string name = id_.repository + "/" + file.name;
    spdlog::info("downloading {}{}{}", name, file.bytes ? fmt::format(" ({})", format_bytes(*file.bytes)) : "",
                 size > 0 ? fmt::format(", resuming at {}", format_bytes(size)) : "");
    Progress progress({.label = name, .total = file.bytes, .done = size, .counts_bytes = true});
    remote.download(file.name, size, [&](Bytes offset, std::string_view bytes) {
      if (offset != size) cut_to(part, offset);
      size = offset + bytes.size();
      if (file.bytes && size > *file.bytes) {
        fail(Fault::unavailable, "the hub sent more of {} than the {} bytes it announced", file.name, *file.bytes);
      }
      part.append(bytes);
      progress.set_done(size);
    });
  };

  const bool resumed = part.size() > 0;
  download_rest();
  bool intact = is_intact(part, file);
  if (!intact && resumed) {
    spdlog::warn("the part of {} that was already here is damaged; starting again", file.name);
    cut_to(part, 0);
    download_rest();
    intact = is_intact(part, file);
  }
  if (!intact) {
    fs::remove(part_path);
    fail(Fault::internal, "{} of {} does not match its checksum and length, so it was discarded: try again", file.name,
         id_.repository);
  }
  // A power cut after the rename must not leave a hollow file under a trusted name.
  if (fsync(part.descriptor()) != 0) fail_in_cache("write", part_path, last_error());
  fs::rename(part_path, blob);
}

std::optional<std::string> repository_in_folder(const std::string& folder_name) {
  if (!folder_name.starts_with(kModelFolderPrefix)) return std::nullopt;
  std::string repository = folder_name.substr(kModelFolderPrefix.size());
  if (const std::size_t dashes = repository.find("--"); dashes != std::string::npos) repository.replace(dashes, 2, "/");
  const bool is_id = is_plain_path(repository) && repository.find("--") == std::string::npos;
  return is_id ? std::optional(repository) : std::nullopt;
}

std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, absent)) {
    if (entry.is_regular_file(absent)) names.push_back(entry.path().lexically_relative(folder));
  }
  return names;
}

}  // namespace quire::hub
