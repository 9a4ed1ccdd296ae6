#include "hub/model_id.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/plain_path.h"

namespace quire::hub {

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
