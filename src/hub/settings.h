#pragma once

#include <filesystem>
#include <string>

namespace quire::hub {

// The variables of huggingface_hub, with its defaults.
struct Settings {
  std::filesystem::path cache;
  std::filesystem::path user_caches;  // $XDG_CACHE_HOME, or its default
  std::string endpoint;               // without a trailing slash
  std::string token;
  std::string certificates;  // empty: the system's
  bool token_disabled = false;
  bool offline = false;

  static Settings from_environment();
};

// While one lives, this thread uses only what the cache holds, as with HF_HUB_OFFLINE.
class OfflineScope {
 public:
  OfflineScope();
  OfflineScope(const OfflineScope&) = delete;
  OfflineScope& operator=(const OfflineScope&) = delete;
  ~OfflineScope();

  static bool is_open();
};

}  // namespace quire::hub
