#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

// A source is a folder, or a hub id with an optional revision: OWNER/NAME[@REVISION].
namespace quire::hub {

class Cache;
class Remote;

// The local folder of a model: `source` itself when it is a folder, else the hub id's snapshot in the Hugging Face
// cache, downloaded first if it is not whole. A cached model touches no network.
std::filesystem::path resolve(const std::string& source);
// The same, but fetches cached weights again if they fail their checksum, and asks for every file that the cache cannot
// rule out. `check` gets the folder before any weights are downloaded into it, and may throw.
using FolderCheck = std::function<void(const std::filesystem::path&)>;
std::filesystem::path pull(const std::string& source, const FolderCheck& check);

struct FileStart {
  std::string bytes;
  std::optional<Bytes> file_bytes;  // of the whole file
};

// Looks into a model without downloading it: on disk where the file is there, else by range on the hub.
class Reader {
 public:
  explicit Reader(std::string source);
  ~Reader();

  // Up to `count` bytes from the start of the file. Empty when the model has no such file.
  std::optional<FileStart> read_start(const std::string& name, Bytes count);
  // A whole JSON file.
  std::optional<std::string> read(const std::string& name);
  // The same, with an Error that says what the source lacks.
  std::string read_config();
  // The safetensors files, or an Error.
  std::vector<std::string> weight_files();
  // Refuses a model without a tokenizer's files, and fetches none of them. Returns their folder, if they are on disk.
  std::optional<std::filesystem::path> check_tokenizer();
  // For a model that has been resolved: downloads one more of its files, if it has that file and the cache lacks it.
  void keep(const std::string& name);
  // Whether the model's config, tokenizer and weights are on disk, and this file is not. It asks the hub nothing.
  bool is_whole_without(const std::string& name) const;
  // For messages.
  std::string origin_of(const std::string& name) const;

 private:
  bool is_on_disk(const std::string& name) const { return folder_ && std::filesystem::exists(*folder_ / name); }
  bool has(const std::string& name);

  std::string source_;
  std::optional<std::filesystem::path> folder_;
  std::unique_ptr<Cache> cache_;    // null for a folder
  std::unique_ptr<Remote> remote_;  // null for a folder
};

}  // namespace quire::hub
