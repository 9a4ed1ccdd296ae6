#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "hub/settings.h"

// What the Hugging Face cache holds. Nothing here uses the network.
namespace quire::hub {

struct Download {
  // As -m takes it: OWNER/NAME, with :TAG for a GGUF model or a voice, and with @REVISION where it is not that of main.
  std::string source;
  Bytes bytes = 0;
  // Its config, its tokenizer and all of its weights are there. Open it within an OfflineScope: otherwise the hub is
  // asked for optional files of which another tool has left no record.
  bool is_whole = false;
  std::string shortfall;       // why it is not whole
  std::filesystem::path path;  // its snapshot or its GGUF or ONNX file; for a repository with no model, its folder
};

// Sorted by source. A repository that has no whole model is listed too. What cannot be read is passed over.
std::vector<Download> downloads();

// The snapshot, the first GGUF file or the ONNX file that a hub id names in the cache. Empty for anything else.
std::optional<std::filesystem::path> cached_path_of(const std::string& source);

}  // namespace quire::hub
