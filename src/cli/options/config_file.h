#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/options/options.h"
#include "runtime/service_options.h"

namespace quire::cli {

struct ConfigFile {
  std::map<std::string, Setting> settings;   // by option name
  std::vector<runtime::ModelChoice> models;  // the [[model]] tables
  std::vector<Setting> sources;              // of the models, however they are written
};

// Reads TOML. One file serves every command, so `option_names` has the options of all. Errors name the line.
ConfigFile read_config_file(const std::filesystem::path& path, const std::set<std::string>& option_names);

// For a command that loads the file's models: refuses a source that is neither there nor a hub id.
void check_sources(const ConfigFile& config);

}  // namespace quire::cli
