#include "hub/hub.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/tokenizer_files.h"
#include "base/weight_files.h"
#include "hub/cache.h"
#include "hub/gguf_names.h"
#include "hub/remote.h"

namespace quire::hub {
namespace {

constexpr const char* kConfigFile = "config.json";
constexpr Bytes kMaxJsonFileBytes = 64 * kMiB;

struct OptionalFile {
  const char* name;
  bool usual;  // what to assume when the cache does not say whether the model has it
};

constexpr std::array kOptionalFiles{OptionalFile{"tokenizer_config.json", true},
                                    OptionalFile{"generation_config.json", true},
                                    OptionalFile{"special_tokens_map.json", false},
                                    OptionalFile{"preprocessor_config.json", false},
                                    OptionalFile{"processor_config.json", false},
                                    OptionalFile{"chat_template.jinja", false},
                                    OptionalFile{"additional_chat_templates/tool_use.jinja", false},
                                    OptionalFile{"modules.json", false}};

// Each of these would change the ids that vocab.json and merges.txt, or vocab.txt, give.
constexpr std::array kFilesBesideVocabulary{OptionalFile{kTokenizerFile, true}, OptionalFile{kAddedTokensFile, true},
                                            OptionalFile{"special_tokens_map.json", true}};

bool has_required_files(const std::filesystem::path& folder) {
  const auto has = [&](const std::string& name) { return std::filesystem::exists(folder / name); };
  if (!has(kConfigFile)) return false;
  if (!has(kTokenizerFile) && !(has(kVocabularyFile) && has(kMergesFile)) && !has(kWordPieceFile)) return false;
  if (has(kWeightsFile)) return true;
  return has(kIndexFile) &&
         std::ranges::all_of(shards_named_in(read_file(folder / kIndexFile), folder / kIndexFile), has);
}

bool has_optional_files(const Cache& cache, const std::string& commit, bool thorough) {
  const auto is_settled = [&](const OptionalFile& file) {
    return std::filesystem::exists(cache.snapshot(commit) / file.name) ||
           !cache.is_published(commit, file.name).value_or(thorough || file.usual);
  };
  const bool has_tokenizer_file = std::filesystem::exists(cache.snapshot(commit) / kTokenizerFile);
  return std::ranges::all_of(kOptionalFiles, is_settled) &&
         (has_tokenizer_file || std::ranges::all_of(kFilesBesideVocabulary, is_settled));
}

[[noreturn]] void fail_without_config(const std::string& source) {
  fail(Fault::not_found,
       "{0} is not a folder, and the hub has no model of that name with a config.json. For a GGUF repository, add the "
       "quantisation, as in {0}:Q4_K_M",
       source);
}

[[noreturn]] void reject_without_tokenizer(const std::string& source) {
  reject("{} has no {}, nor both {} and {}, nor {}: quire reads no other kind of tokenizer", source, kTokenizerFile,
         kVocabularyFile, kMergesFile, kWordPieceFile);
}

// Whether the snapshot now has the file. `remote` must be pinned to the commit.
bool fetch_if_published(const Cache& cache, Remote& remote, const std::string& commit, const std::string& name) {
  if (std::filesystem::exists(cache.snapshot(commit) / name)) return true;
  std::optional<RemoteFile> file = remote.find(name);
  if (!file) {
    cache.record_absent(commit, name);
    return false;
  }
  file->commit = commit;
  cache.fetch(remote, *file);
  return true;
}

// Small files come first, so that a model that cannot be used costs little, and an interrupted download never looks
// whole.
std::filesystem::path download_model(const Cache& cache, Remote& remote, const std::string& source,
                                     const FolderCheck& check) {
  const std::optional<RemoteFile> config = remote.find(kConfigFile);
  if (!config) fail_without_config(source);
  const std::string& commit = config->commit;
  remote.pin(commit);
  cache.fetch(remote, *config);
  const auto fetch = [&](const std::string& name) { return fetch_if_published(cache, remote, commit, name); };

  for (const OptionalFile& file : kOptionalFiles) fetch(file.name);
  if (!fetch(kTokenizerFile)) {
    fetch(kAddedTokensFile);
    const bool has_merges = fetch(kVocabularyFile) && fetch(kMergesFile);
    if (!has_merges && !fetch(kWordPieceFile)) reject_without_tokenizer(source);
  }
  if (check) check(cache.snapshot(commit));
  if (!fetch(kWeightsFile)) {
    if (!fetch(kIndexFile)) reject_without_weights(source);
    const std::filesystem::path index = cache.snapshot(commit) / kIndexFile;
    for (const std::string& shard : shards_named_in(read_file(index), index)) {
      if (!fetch(shard)) reject("{} has no {}, which its {} names", source, shard, kIndexFile);
    }
  }
  cache.set_commit(commit);
  return cache.snapshot(commit);
}

std::filesystem::path whole_folder(const std::string& source, bool thorough, const FolderCheck& check) {
  if (std::filesystem::is_directory(source)) {
    Reader(source).check_tokenizer();
    return source;
  }
  const ModelId id = ModelId::parse(source);
  const Settings settings = Settings::from_environment();
  const Cache cache(settings.cache, id);
  Remote remote(settings, id);
  const std::optional<std::string> commit = cache.commit();
  if (commit && thorough) {
    for (const std::filesystem::path& blob : cache.damaged_weights(*commit)) {
      if (settings.offline)
        fail(Fault::unavailable, "the weights of {} are damaged, and HF_HUB_OFFLINE is set", source);
      spdlog::warn("{} does not match its checksum; fetching it again", blob.native());
      std::filesystem::remove(blob);
      remote.pin(*commit);
    }
  }
  if (!commit || !has_required_files(cache.snapshot(*commit))) {
    if (settings.offline) {
      fail(Fault::unavailable, "{} is not a folder, nor whole in the cache at {}, and HF_HUB_OFFLINE is set", source,
           settings.cache.native());
    }
    return download_model(cache, remote, source, check);
  }
  if (settings.offline || has_optional_files(cache, *commit, thorough)) return cache.snapshot(*commit);
  try {
    remote.pin(*commit);
    if (!thorough) remote.refuse_to_wait();
    return download_model(cache, remote, source, {});
  } catch (const Error& error) {
    spdlog::warn("using {} as cached, though it may lack its template or generation settings: {}", source,
                 error.what());
    return cache.snapshot(*commit);
  }
}

}  // namespace

std::filesystem::path resolve(const std::string& source) { return whole_folder(source, /*thorough=*/false, {}); }

std::filesystem::path pull(const std::string& source, const FolderCheck& check) {
  return whole_folder(source, /*thorough=*/true, check);
}

Reader::Reader(std::string source) : source_(std::move(source)) {
  if (std::filesystem::is_directory(source_)) {
    folder_ = source_;
    return;
  }
  const ModelId id = ModelId::parse(source_);
  const Settings settings = Settings::from_environment();
  cache_ = std::make_unique<Cache>(settings.cache, id);
  remote_ = std::make_unique<Remote>(settings, id);
  if (const auto commit = cache_->commit()) {
    folder_ = cache_->snapshot(*commit);
    remote_->pin(*commit);
  }
}

Reader::~Reader() = default;

std::optional<FileStart> Reader::read_start(const std::string& name, Bytes count) {
  if (folder_ && is_on_disk(name)) {
    const File file = File::open(*folder_ / name);
    FileStart start{std::string(std::min(count, file.size()), '\0'), file.size()};
    file.read_at(0, start.bytes.data(), start.bytes.size());
    return start;
  }
  if (!remote_ || (folder_ && cache_->is_published(folder_->filename(), name) == false)) return std::nullopt;
  return remote_->read_start(name, count);
}

std::optional<std::string> Reader::read(const std::string& name) {
  std::optional<FileStart> start = read_start(name, kMaxJsonFileBytes + 1);
  if (!start) return std::nullopt;
  if (start->bytes.size() > kMaxJsonFileBytes) {
    reject("{} is larger than {}", origin_of(name), format_bytes(kMaxJsonFileBytes));
  }
  return std::move(start->bytes);
}

void Reader::keep(const std::string& name) {
  if (!remote_ || !folder_ || cache_->is_published(folder_->filename(), name) == false) return;
  fetch_if_published(*cache_, *remote_, folder_->filename(), name);
}

bool Reader::is_whole_without(const std::string& name) const {
  return folder_ && !is_on_disk(name) && has_required_files(*folder_);
}

std::string Reader::read_config() {
  if (auto text = read(kConfigFile)) return std::move(*text);
  if (remote_) fail_without_config(source_);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(source_, ignored)) {
    if (has_gguf_extension(entry.path().native()))
      fail(Fault::not_found, "the folder {} has no {}: for a GGUF model, give its file, such as {}", source_,
           kConfigFile, entry.path().native());
  }
  fail(Fault::not_found, "the folder {} has no {}", source_, kConfigFile);
}

std::vector<std::string> Reader::weight_files() {
  if (is_on_disk(kWeightsFile) || (!is_on_disk(kIndexFile) && read_start(kWeightsFile, 1))) return {kWeightsFile};
  const auto index = read(kIndexFile);
  if (!index) reject_without_weights(source_);
  return shards_named_in(*index, origin_of(kIndexFile));
}

bool Reader::has(const std::string& name) {
  if (is_on_disk(name)) return true;
  if (!remote_ || (folder_ && cache_->is_published(folder_->filename(), name) == false)) return false;
  return remote_->find(name).has_value();
}

std::optional<std::filesystem::path> Reader::check_tokenizer() {
  constexpr std::string_view kPointer = "version https://git-lfs";
  const bool merges_on_disk = is_on_disk(kVocabularyFile) && is_on_disk(kMergesFile);
  const bool vocabulary_on_disk = merges_on_disk || is_on_disk(kWordPieceFile);
  const bool single = vocabulary_on_disk ? is_on_disk(kTokenizerFile) : has(kTokenizerFile);
  const bool has_merges = !single && (vocabulary_on_disk ? merges_on_disk : has(kVocabularyFile));
  const std::vector<const char*> names =
      has_merges ? std::vector{kVocabularyFile, kMergesFile} : std::vector{single ? kTokenizerFile : kWordPieceFile};
  bool all_on_disk = true;
  for (const char* name : names) {
    if (!single && !has(name)) reject_without_tokenizer(source_);
    all_on_disk &= is_on_disk(name);
    if (is_on_disk(name) && read_start(name, kPointer.size()).value_or(FileStart{}).bytes == kPointer) {
      reject("{} is a Git LFS pointer: run `git lfs pull` in its folder", origin_of(name));
    }
  }
  return all_on_disk ? folder_ : std::nullopt;
}

std::string Reader::origin_of(const std::string& name) const { return std::filesystem::path(source_) / name; }

}  // namespace quire::hub
