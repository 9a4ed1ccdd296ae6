#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace quire::hub {

class Cache;
class Remote;

// The files of one GGUF model. Its source is a file, any part of a split set, or OWNER/NAME:TAG with an optional
// @REVISION. A tag is a quantisation that a file's name holds, such as Q4_K_M, or a whole name.
class GgufFiles {
 public:
  // Whether the source has one of those forms.
  static bool are_named_by(const std::string& source);

  // Downloads nothing. A model that is whole in the cache touches no network.
  explicit GgufFiles(const std::string& source);
  ~GgufFiles();

  int parts() const { return static_cast<int>(names_.size()); }
  bool are_on_disk() const;
  // For messages.
  std::string origin_of(int part) const;

  // Both look on disk if the part is there, and else on the hub.
  Bytes size_of(int part);
  std::string read(int part, Bytes offset, Bytes count);

  // Downloads what is missing. With `thorough`, also what fails its checksum.
  std::vector<std::filesystem::path> fetch(bool thorough);

 private:
  void choose_on_hub(const std::string& tag);
  bool choose_in_cache(const std::string& tag, bool must_be_plain);
  std::filesystem::path path_of(int part) const { return folder_ / names_[part]; }

  std::string repository_;  // empty for files that are given by their path
  std::string commit_;
  std::filesystem::path folder_;
  std::vector<std::string> names_;
  std::unique_ptr<Cache> cache_;
  std::unique_ptr<Remote> remote_;
};

}  // namespace quire::hub
