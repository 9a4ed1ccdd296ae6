#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "execution/config.h"
#include "execution/formats.h"

// A record is a JSON object: `id`, `config`, `kv_cache_bytes_per_token`, free-text `notes`, and `kv_cache_mode` when
// the figure is not for fp16.
namespace quire::execution {

struct Audit {
  Bytes bytes_per_token = 0;  // from the config
  int equations = 0;
  std::vector<std::string> mismatches;
  std::vector<std::string> unchecked;  // results that may be right, each with the doubt
  std::string fixed_text;  // the record with the numbers that are surely wrong rewritten, and all else as it was
};

// Reads the config that a record names by a path or a hub id.
using ConfigLoader = std::function<Config(const std::string& reference)>;

// Throws for what is no record, and for a config that has no estimate.
Audit audit_record(std::string_view text, const std::string& origin, const ConfigLoader& load_config);

// A record that holds its config, and whose derivation and figure come from one geometry.
std::string write_record(const std::string& id, const Config& config, KvMode mode);

}  // namespace quire::execution
