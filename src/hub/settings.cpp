#include "hub/settings.h"

#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>

#include "base/ascii.h"

namespace quire::hub {
namespace {

thread_local int open_offline_scopes = 0;

std::optional<std::string> first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = lower_case(first_variable(names).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// A unit file or a container's manifest passes "~" on unexpanded.
std::filesystem::path expand_home(const std::string& path) {
  return path.starts_with("~/") ? first_variable({"HOME"}).value_or(".") + path.substr(1) : path;
}

}  // namespace

Settings Settings::from_environment() {
  const std::string caches = first_variable({"XDG_CACHE_HOME"}).value_or("~/.cache");
  const std::string home = first_variable({"HF_HOME"}).value_or(caches + "/huggingface");
  Settings settings;
  settings.cache = expand_home(first_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}).value_or(home + "/hub"));
  settings.user_caches = expand_home(caches);
  settings.endpoint = first_variable({"HF_ENDPOINT"}).value_or("https://huggingface.co");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (const auto token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) {
    std::istringstream(*token) >> settings.token;
  } else {
    std::ifstream(expand_home(first_variable({"HF_TOKEN_PATH"}).value_or(home + "/token"))) >> settings.token;
  }
  settings.token_disabled = is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"});
  if (settings.token_disabled) settings.token.clear();
  settings.certificates = first_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}).value_or("");
  settings.offline = OfflineScope::is_open() || is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  return settings;
}

OfflineScope::OfflineScope() { ++open_offline_scopes; }

OfflineScope::~OfflineScope() { --open_offline_scopes; }

bool OfflineScope::is_open() { return open_offline_scopes > 0; }

}  // namespace quire::hub
