#include "hub/settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>

#include "base/ascii.h"
#include "base/error.h"
#include "base/plain_path.h"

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

ModelId ModelId::parse(const std::string& source) {
  if (std::filesystem::is_regular_file(source)) {
    reject("{} is a file, and not a GGUF one: give the model's folder, which holds config.json and the safetensors",
           source);
  }
  // The tag and the revision may come in either order.
  std::string rest = source;
  std::string tag;
  const std::size_t colon = rest.find(':');
  if (colon != std::string::npos) {
    const std::size_t end = std::min(rest.find('@', colon), rest.size());
    tag = rest.substr(colon + 1, end - colon - 1);
    rest.erase(colon, end - colon);
  }
  const std::size_t at = rest.find('@');
  ModelId id{
      .repository = rest.substr(0, at), .revision = at == std::string::npos ? "main" : rest.substr(at + 1), .tag = tag};
  // The cache spells a slash as "--", so the hub allows no name with that in it.
  if (!is_plain_path(id.repository) || std::ranges::count(id.repository, '/') > 1 ||
      id.repository.find("--") != std::string::npos || !is_plain_path(id.revision) ||
      (colon != std::string::npos && !is_plain_path(tag))) {
    fail(Fault::not_found, "'{}' is neither a folder nor a hub id such as openai/whisper-base", source);
  }
  return id;
}

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace quire::hub
