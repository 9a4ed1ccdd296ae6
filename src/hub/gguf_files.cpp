#include "hub/gguf_files.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "hub/cache.h"
#include "hub/gguf_names.h"
#include "hub/remote.h"

namespace quire::hub {

bool GgufFiles::are_named_by(const std::string& source) {
  std::error_code ignored;
  if (std::filesystem::is_directory(source, ignored)) return false;
  if (has_gguf_extension(source)) return true;
  if (!std::filesystem::is_regular_file(source, ignored)) return source.find(':') != std::string::npos;
  // Other programs' stores name a file by its checksum.
  const File file = File::open(source);
  std::string magic(std::min<Bytes>(4, file.size()), '\0');
  file.read_at(0, magic.data(), magic.size());
  return magic == "GGUF";
}

GgufFiles::GgufFiles(const std::string& source) {
  std::error_code ignored;
  if (std::filesystem::exists(source, ignored) || source.find(':') == std::string::npos) {
    names_ = gguf_parts_of(source);
    for (const std::string& name : names_) {
      if (std::filesystem::exists(name, ignored)) continue;
      if (name == source)
        fail(Fault::not_found, "{} does not exist. For a file on the hub, give OWNER/NAME:TAG, such as :Q4_K_M", name);
      fail(Fault::not_found, "{} is missing: all {} parts must be in one folder", name, parts());
    }
    return;
  }
  const ModelId id = ModelId::parse(source);
  const Settings settings = Settings::from_environment();
  repository_ = id.repository;
  cache_ = std::make_unique<Cache>(settings.cache, id);
  remote_ = std::make_unique<Remote>(settings, id);
  if (!choose_in_cache(id.tag, /*must_be_plain=*/!settings.offline)) {
    try {
      choose_on_hub(id.tag);
    } catch (const Error& error) {
      if (error.fault() != Fault::unavailable || !choose_in_cache(id.tag, /*must_be_plain=*/false)) throw;
    }
  }
  remote_->pin(commit_);
}

GgufFiles::~GgufFiles() = default;

// A tag also fits the variant that has "UD-" before it. Only the hub can tell that there is no plain one.
bool GgufFiles::choose_in_cache(const std::string& tag, bool must_be_plain) {
  for (const std::string& commit : cache_->known_commits()) {
    const std::optional<std::string> name = choose_gguf(cache_->files_in(commit), tag);
    if (!name || (must_be_plain && lower_case(*name).find("ud-" + lower_case(tag)) != std::string::npos)) continue;
    commit_ = commit;
    folder_ = cache_->snapshot(commit);
    names_ = gguf_parts_of(*name);
    return true;
  }
  return false;
}

void GgufFiles::choose_on_hub(const std::string& tag) {
  RemoteListing listing;
  // A whole name needs no listing, which some mirrors cannot give.
  if (const std::optional<RemoteFile> file = has_gguf_extension(tag) ? remote_->find(tag) : std::nullopt) {
    listing.commit = file->commit;
    names_ = gguf_parts_of(tag);
  } else {
    listing = remote_->list();
    const std::optional<std::string> name = choose_gguf(listing.names, tag);
    if (!name)
      fail(Fault::not_found, "{} has no GGUF file for {}: {}", repository_, tag, describe_ggufs(listing.names));
    names_ = gguf_parts_of(*name);
  }
  commit_ = listing.commit;
  folder_ = cache_->snapshot(commit_);
}

bool GgufFiles::are_on_disk() const {
  return std::ranges::all_of(names_, [this](const std::string& name) { return exists(folder_ / name); });
}

std::string GgufFiles::origin_of(int part) const { return std::filesystem::path(repository_) / names_[part]; }

Bytes GgufFiles::size_of(int part) {
  if (!remote_ || exists(path_of(part))) return File::open(path_of(part)).size();
  const std::optional<RemoteFile> file = remote_->find(names_[part]);
  if (!file) fail(Fault::not_found, "{} is missing", origin_of(part));
  if (!file->bytes) fail(Fault::unavailable, "the hub does not give the size of {}", origin_of(part));
  return *file->bytes;
}

std::string GgufFiles::read(int part, Bytes offset, Bytes count) {
  if (remote_ && !exists(path_of(part))) return remote_->read_range(names_[part], offset, count);
  std::string bytes(count, '\0');
  File::open(path_of(part)).read_at(offset, bytes.data(), count);
  return bytes;
}

std::vector<std::filesystem::path> GgufFiles::fetch(bool thorough) {
  std::vector<std::filesystem::path> paths;
  paths.reserve(names_.size());
  for (int part = 0; part < parts(); ++part) {
    if (remote_) cache_->complete(*remote_, commit_, names_[part], thorough);
    paths.push_back(path_of(part));
  }
  return paths;
}

}  // namespace quire::hub
